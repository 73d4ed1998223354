#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "plugin/booster/growth.h"
#include "plugin/booster/serving.h"
#include "plugin/internals/version.h"
#include "sapwood/error.h"
#include "xgboost/tree_updater.h"

namespace sapwood::plugin {

/// What `grow_sapwood` makes. It has the name and config of XGBoost's hist updater for its device.
/// Our booster grows a round's trees together and leaves it only fallbacks; other callers get here.
class Updater : public xgboost::TreeUpdater {
 public:
  Updater(xgboost::Context const* ctx, xgboost::ObjInfo const* task)
      : TreeUpdater{ctx},
        stock_{Create(ctx->IsCUDA() ? "grow_gpu_hist" : "grow_quantile_histmaker", ctx, task)} {}

  /// Positions stay empty, which makes XGBoost predict the new trees itself.
  void Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
              xgboost::DMatrix* matrix,
              xgboost::common::Span<xgboost::HostDeviceVector<int>> positions,
              std::vector<xgboost::RegTree*> const& trees) override {
    auto const stock = [&] { stock_->Update(param, gradients, matrix, positions, trees); };
    if (IsEmpty(*matrix)) return stock();
    auto const on_device = [&](Device const& device) {
      if (char const* obstacle = ObstacleIn(*param)) throw Unsupported{obstacle};
      auto const outputs = static_cast<int>(trees.front()->NumTargets());
      try {
        Grow(ctx_, device, {param, param->learning_rate, outputs, gradients, matrix, trees},
             &state_);
      } catch (Unsupported const& reason) {
        auto const is_fresh = [](xgboost::RegTree const* tree) {
          return tree->NumExtraNodes() == 0;
        };
        if (std::all_of(trees.begin(), trees.end(), is_fresh)) throw;
        LOG(FATAL) << "Sapwood stopped partway through a forest: " << reason.what();
      }
    };
    Serve(ctx_, Operation::kTrain, on_device, stock);
  }

  Configured Configure(xgboost::Args const& args) override { return stock_->Configure(args); }
  void LoadConfig(xgboost::Json const& in) override { stock_->LoadConfig(in); }
  void SaveConfig(xgboost::Json* out) const override { stock_->SaveConfig(out); }
  [[nodiscard]] char const* Name() const override { return stock_->Name(); }

 private:
  std::unique_ptr<xgboost::TreeUpdater> stock_;
  dispatch::BoosterState state_;
};

}  // namespace sapwood::plugin
