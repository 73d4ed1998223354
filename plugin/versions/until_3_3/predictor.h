#pragma once

#include "plugin/versions/until_3_4/predictor.h"

namespace sapwood::plugin {

/// Up to 3.3, explanations are given the trees' weights. XGBoost refuses them for vector leaves.
class ExplainingPredictor : public PredictorBase {
 public:
  using PredictorBase::PredictorBase;

  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model, int end,
                           Weights weights, bool approximate, int condition,
                           unsigned feature) const override {
    CHECK(!ShapeOf(model).IsVectorLeaf()) << "Predict contribution" << xgboost::MTNotImplemented();
    Explain(matrix, out, model, end, weights, false, approximate, condition, [&](auto& stock) {
      stock.PredictContribution(matrix, out, model, end, weights, approximate, condition, feature);
    });
  }
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out,
                                       GBTreeModel const& model, int end, Weights weights,
                                       bool approximate) const override {
    CHECK(!ShapeOf(model).IsVectorLeaf())
        << "Predict interaction contribution" << xgboost::MTNotImplemented();
    Explain(matrix, out, model, end, weights, true, approximate, 0, [&](auto& stock) {
      stock.PredictInteractionContributions(matrix, out, model, end, weights, approximate);
    });
  }
};

}  // namespace sapwood::plugin
