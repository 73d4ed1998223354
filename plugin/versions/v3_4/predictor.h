#pragma once

#include <memory>

#include "plugin/versions/until_3_4/predictor.h"

namespace sapwood::plugin {

class Predictor final : public PredictorBase {
 public:
  using PredictorBase::PredictorBase;

  void PredictFromLeafIds(xgboost::common::Span<xgboost::HostDeviceVector<int> const> leaves,
                          xgboost::common::Span<xgboost::RegTree const*> trees,
                          xgboost::linalg::MatrixView<float> out) const override {
    stock_->PredictFromLeafIds(leaves, trees, out);
  }
  void PredictBatch(xgboost::DMatrix* matrix, CacheEntry* out, GBTreeModel const& model, int begin,
                    int end, Weights weights) const override {
    Add(matrix, out, model, begin, end, weights != nullptr ? weights : model.TreeWeights(),
        [&](auto& stock) { stock.PredictBatch(matrix, out, model, begin, end, weights); });
  }
  bool InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, GBTreeModel const& model,
                      float missing, CacheEntry* out, int begin, int end) const override {
    return InPlace(*proxy, model, missing, out, begin, end, model.TreeWeights(), [&](auto& stock) {
      return stock.InplacePredict(proxy, model, missing, out, begin, end);
    });
  }
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model, int end,
                           bool approximate, int condition, unsigned feature) const override {
    Explain(matrix, out, model, end, model.TreeWeights(), false, approximate, condition,
            [&](auto& stock) {
              stock.PredictContribution(matrix, out, model, end, approximate, condition, feature);
            });
  }
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out,
                                       GBTreeModel const& model, int end,
                                       bool approximate) const override {
    Explain(matrix, out, model, end, model.TreeWeights(), true, approximate, 0, [&](auto& stock) {
      stock.PredictInteractionContributions(matrix, out, model, end, approximate);
    });
  }
};

}  // namespace sapwood::plugin
