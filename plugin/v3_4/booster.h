#pragma once

#include <memory>

#include "plugin/booster/tree_booster.h"
#include "plugin/v3_4/predictor.h"

namespace sapwood::plugin {

/// What `gbtree` makes.
class Booster final : public TreeBooster {
 public:
  using TreeBooster::TreeBooster;

  void Configure(xgboost::Args const& args) override {
    // XGBoost names its predictors in code, but keeps any that it finds.
    if (cpu_predictor_ == nullptr) {
      cpu_predictor_ = std::make_unique<Predictor>(ctx_, false, state_);
      if (kCudaHost) gpu_predictor_ = std::make_unique<Predictor>(ctx_, true, state_);
    }
    GBTree::Configure(args);
    AfterConfigure();
  }

  void DoBoost(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients, Entry* entry,
               xgboost::ObjFunction const* objective) override {
    Boost(matrix, gradients, entry, objective);
  }

  void PredictBatch(xgboost::DMatrix* matrix, Entry* entry, bool training, int begin,
                    int end) override {
    Fill(matrix, entry, training, begin, end);
  }

  /// XGBoost would first make a DMatrix of host data for a booster on a GPU.
  void InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, float missing, Entry* out, int begin,
                      int end) const override {
    ServeInPlace(
        ctx_, *proxy, model_, missing, out,
        [&](Device const& on) { return Rounds(on, begin, end); },
        [&] { GBTree::InplacePredict(proxy, missing, out, begin, end); });
  }

 private:
#if defined(XGBOOST_USE_CUDA)
  static constexpr bool kCudaHost = true;
#else
  static constexpr bool kCudaHost = false;
#endif

  void BoostWithStock(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients, Entry* entry,
                      xgboost::ObjFunction const* objective) override {
    GBTree::DoBoost(matrix, gradients, entry, objective);
  }

  void FillWithPredictor(xgboost::DMatrix* matrix, Entry* entry, bool training, int begin,
                         int end) override {
    GBTree::PredictBatch(matrix, entry, training, begin, end);
  }
};

}  // namespace sapwood::plugin
