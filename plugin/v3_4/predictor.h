#pragma once

#include <memory>
#include <vector>

#include "plugin/booster/predictions.h"
#include "xgboost/predictor.h"

namespace sapwood::plugin {

/// What `sapwood_predictor` makes, and our booster has in place of each of XGBoost's.
class Predictor : public xgboost::Predictor {
 public:
  using GBTreeModel = xgboost::gbm::GBTreeModel;

  /// It falls back on XGBoost's predictor for the GPU or the CPU. With no `state`, nobody would say
  /// when trees change, so each call reads them anew.
  Predictor(xgboost::Context const* ctx, bool for_gpu,
            std::shared_ptr<dispatch::BoosterState> state);

  void Configure(xgboost::Args const& args) override { stock_->Configure(args); }
  void InitOutPredictions(xgboost::MetaInfo const& info, Floats* out,
                          GBTreeModel const& model) const override {
    stock_->InitOutPredictions(info, out, model);
  }
  void PredictFromLeafIds(xgboost::common::Span<xgboost::HostDeviceVector<int> const> leaves,
                          xgboost::common::Span<xgboost::RegTree const*> trees,
                          xgboost::linalg::MatrixView<float> out) const override {
    stock_->PredictFromLeafIds(leaves, trees, out);
  }
  void PredictBatch(xgboost::DMatrix* matrix, xgboost::PredictionCacheEntry* out,
                    GBTreeModel const& model, int tree_begin, int tree_end,
                    std::vector<float> const* weights) const override;
  bool InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, GBTreeModel const& model,
                      float missing, xgboost::PredictionCacheEntry* out, int tree_begin,
                      int tree_end) const override;
  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model,
                   int tree_end) const override;
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model,
                           int tree_end, bool approximate, int condition,
                           unsigned condition_feature) const override;
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out,
                                       GBTreeModel const& model, int tree_end,
                                       bool approximate) const override;

 private:
  [[nodiscard]] std::shared_ptr<dispatch::BoosterState> State() const;
  /// For this predictor's own context, or else for the CPU.
  std::shared_ptr<xgboost::Predictor> StockFor(xgboost::Context const* ctx) const;

  bool for_gpu_;
  std::shared_ptr<xgboost::Predictor> stock_;
  std::shared_ptr<dispatch::BoosterState> state_;
};

}  // namespace sapwood::plugin
