#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/booster/inference.h"
#include "plugin/booster/serving.h"
#include "sapwood/error.h"
#include "xgboost/gbm.h"

namespace sapwood::plugin {

/// XGBoost's linear booster, unchanged, but with its calls counted and named as fallbacks.
class LinearBooster : public xgboost::GradientBooster {
 public:
  using Cache = xgboost::PredictionCacheEntry;

  LinearBooster(xgboost::Context const* ctx, xgboost::GradientBooster* stock)
      : GradientBooster{ctx}, stock_{stock} {}

  void DoBoost(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients, Cache* cache,
               xgboost::ObjFunction const* objective) override {
    Pass(Operation::kTrain, [&] { stock_->DoBoost(matrix, gradients, cache, objective); });
  }
  void PredictBatch(xgboost::DMatrix* matrix, Cache* out, bool training, int begin,
                    int end) override {
    Pass(Operation::kPredict, [&] { stock_->PredictBatch(matrix, out, training, begin, end); });
  }
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                           bool approximate) override {
    Pass(Operation::kShap,
         [&] { stock_->PredictContribution(matrix, out, begin, end, approximate); });
  }
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                                       bool approximate) override {
    Pass(Operation::kInteractions,
         [&] { stock_->PredictInteractionContributions(matrix, out, begin, end, approximate); });
  }

  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                   bool strict) override {
    stock_->PredictLeaf(matrix, out, begin, end, strict);
  }
  void Configure(xgboost::Args const& args) override { stock_->Configure(args); }
  void LoadConfig(xgboost::Json const& in) override { stock_->LoadConfig(in); }
  void SaveConfig(xgboost::Json* out) const override { stock_->SaveConfig(out); }
  void LoadModel(xgboost::Json const& in) override { stock_->LoadModel(in); }
  void SaveModel(xgboost::Json* out) const override { stock_->SaveModel(out); }
  [[nodiscard]] std::int32_t BoostedRounds() const override { return stock_->BoostedRounds(); }
  [[nodiscard]] bool ModelFitted() const override { return stock_->ModelFitted(); }
  [[nodiscard]] std::vector<std::string> DumpModel(xgboost::FeatureMap const& names,
                                                   bool with_stats,
                                                   std::string format) const override {
    return stock_->DumpModel(names, with_stats, std::move(format));
  }
  void FeatureScore(std::string const& kind, xgboost::common::Span<std::int32_t const> trees,
                    std::vector<xgboost::bst_feature_t>* features,
                    std::vector<float>* scores) const override {
    stock_->FeatureScore(kind, trees, features, scores);
  }

 private:
  void Pass(Operation operation, std::function<void()> const& stock) const {
    Serve(
        ctx_, operation, [](Device const&) { throw Unsupported{"gblinear has no kernel"}; }, stock);
  }

  std::unique_ptr<xgboost::GradientBooster> stock_;
};

}  // namespace sapwood::plugin
