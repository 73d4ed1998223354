// A DMatrix has no hook for its destruction, and its address may be reused. But it holds its
// categories by a shared pointer, so its state on the device rides in that pointer's deleter.
// Without that, each booster would repack the table: 0.7 ms of kernels for 10M x 28, and for
// host data the upload besides.
#pragma once

#include <memory>
#include <mutex>

#include "dispatch/matrix_state.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// Null if it has none and `add` is false. Call this before reading the matrix's categories.
inline dispatch::MatrixState* StateOf(xgboost::DMatrix* matrix, bool add = true) {
  struct Keeper {
    std::shared_ptr<xgboost::CatContainer const> categories;
    xgboost::DMatrix const* matrix;  ///< A slice starts with its source's pointer.
    std::shared_ptr<dispatch::MatrixState> state;

    void operator()(xgboost::CatContainer* /*owned_by_categories*/) { *this = {}; }
  };
  static auto& mutex = *new std::mutex;
  std::lock_guard const lock{mutex};
  xgboost::MetaInfo& info = matrix->Info();
  auto const categories = info.CatsShared();
  Keeper const* keeper = std::get_deleter<Keeper>(categories);
  if (keeper != nullptr && keeper->matrix == matrix) return keeper->state.get();
  if (!add) return nullptr;
  auto const state = std::make_shared<dispatch::MatrixState>();
  info.Cats(
      {info.Cats(), Keeper{keeper != nullptr ? keeper->categories : categories, matrix, state}});
  return state.get();
}

}  // namespace sapwood::plugin
