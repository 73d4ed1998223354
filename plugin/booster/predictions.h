// Each kind of prediction under the fallback policy: on the booster's state, or by XGBoost's code.
#pragma once

#include <functional>
#include <vector>

#include "plugin/booster/inference.h"
#include "plugin/booster/serving.h"

namespace sapwood::plugin {

struct Predictions {
  /// Runs XGBoost's own code for the device of the context that it is given.
  using Stock = std::function<void(xgboost::Context const*)>;

  /// Adds trees to `out`.
  void Add(xgboost::DMatrix* matrix, int tree_begin, int tree_end, Floats* out,
           std::function<void()> const& stock) const;
  /// Writes the margins of the array or frame behind `proxy`.
  void InPlace(xgboost::DMatrix const& proxy, float missing, int tree_begin, int tree_end,
               Floats* out, std::function<void()> const& stock) const;
  void Leaves(xgboost::DMatrix* matrix, int tree_end, Floats* out, Stock const& stock) const;
  /// `obstacle` is null, or why the engine cannot.
  void Explain(xgboost::DMatrix* matrix, int tree_end, bool interactions, char const* obstacle,
               Floats* out, Stock const& stock) const;

  /// Runs `stock` for the CPU rather than for XGBoost's GPU, if `prefer_cpu` or that refuses.
  void FallBack(bool prefer_cpu, Stock const& stock) const;

  xgboost::Context const* ctx;
  dispatch::BoosterState* state;
  xgboost::gbm::GBTreeModel const& model;
  std::vector<float> const* weights;  ///< Of the trees. Null if all are 1.
};

inline constexpr char const* kNoApproximation = "approx_contribs has no kernel";

}  // namespace sapwood::plugin
