#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/booster/serving.h"
#include "plugin/internals/version.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

/// One of XGBoost's boosters, unchanged. Subclasses add the calls that train and predict.
class WrappedBooster : public xgboost::GradientBooster {
 public:
  WrappedBooster(xgboost::Context const* ctx, xgboost::GradientBooster* stock)
      : GradientBooster{ctx}, stock_{stock} {}

  Configured Configure(xgboost::Args const& args) override { return stock_->Configure(args); }
  void LoadConfig(xgboost::Json const& in) override { stock_->LoadConfig(in); }
  void SaveConfig(xgboost::Json* out) const override { stock_->SaveConfig(out); }
  void LoadModel(xgboost::Json const& in) override { stock_->LoadModel(in); }
  void SaveModel(xgboost::Json* out) const override { stock_->SaveModel(out); }
  [[nodiscard]] std::int32_t BoostedRounds() const override { return stock_->BoostedRounds(); }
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

 protected:
  /// For the linear booster, all of whose calls are fallbacks.
  void Pass(Operation operation, std::function<void()> const& stock) const {
    Serve(
        ctx_, operation, [](Device const&) { throw Unsupported{"gblinear has no kernel"}; }, stock);
  }

  std::unique_ptr<xgboost::GradientBooster> stock_;
};

}  // namespace sapwood::plugin
