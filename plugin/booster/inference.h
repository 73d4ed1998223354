// Prediction and explanation of XGBoost's matrices with its model, on a booster's state.
#pragma once

#include <vector>

#include "dispatch/booster_state.h"
#include "plugin/internals/version.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// One call's trees and device. Its methods throw `Unsupported` rather than fall back.
class Inference {
 public:
  /// A `tree_end` of 0 means all trees, and null `weights` that all are 1.
  Inference(xgboost::Context const* ctx, dispatch::Device const& device,
            dispatch::BoosterState* state, xgboost::gbm::GBTreeModel const& model, int tree_begin,
            int tree_end, std::vector<float> const* weights);

  /// Adds the trees to `out`, which is as it was if this throws.
  void AddTo(xgboost::DMatrix* matrix, Floats* out) const;
  /// The same, but some rows may have had them added if it throws.
  void AddTo(xgboost::DMatrix* matrix, Margins out) const;
  /// Writes margins, from the base margins in `info` or else the model's base scores.
  void Predict(Table const& table, xgboost::MetaInfo const& info, Floats* out) const;
  /// Writes predictions to device memory. The caller must wait for this thread's stream.
  void PredictInto(Table const& table, Link link, float* out) const;
  void Leaves(xgboost::DMatrix* matrix, Floats* out) const;
  void Explain(xgboost::DMatrix* matrix, bool interactions, Floats* out) const;

 private:
  xgboost::Context const* ctx_;
  dispatch::Device device_;
  dispatch::BoosterState* state_;
  xgboost::gbm::GBTreeModel const& model_;
  dispatch::Trees trees_;
};

}  // namespace sapwood::plugin
