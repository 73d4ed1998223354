// XGBoost's quantised pages, described for the engine.
#pragma once

#include <memory>

#include "backends.h"
#include "sapwood/bins.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// The pages of one kind that a matrix has, or makes on demand.
class BinPages {
 public:
  /// A `max_bin` of 0 takes whatever exists.
  BinPages(xgboost::Context const* ctx, Device const& device, xgboost::DMatrix* matrix, int max_bin,
           double sparse_threshold);

  /// Expires, or changes, when the matrix makes its pages anew.
  [[nodiscard]] std::weak_ptr<void const> Identity() const;
  /// Valid as long as the matrix is.
  [[nodiscard]] BinSource Source() const;

 private:
  xgboost::Context ctx_;
  xgboost::DMatrix* matrix_;
  xgboost::BatchParam batch_;
  bool ellpack_;
};

}  // namespace sapwood::plugin
