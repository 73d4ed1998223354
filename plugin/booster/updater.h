#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dispatch/booster_state.h"
#include "plugin/internals/version.h"
#include "xgboost/tree_updater.h"

namespace sapwood::plugin {

inline constexpr char const* kUpdaterName = "grow_sapwood";

/// What `grow_sapwood` makes. It has the name and config of XGBoost's hist updater for its device.
/// Our booster grows a round's trees together and leaves it only fallbacks; other callers get here.
class Updater : public UpdaterBase {
 public:
  /// With no `stock`, it makes one.
  Updater(xgboost::Context const* ctx, xgboost::ObjInfo const* task,
          std::unique_ptr<xgboost::TreeUpdater> stock = nullptr);

  /// Unless the objective needs them, positions stay empty, and XGBoost predicts the new trees.
  void Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
              xgboost::DMatrix* matrix,
              xgboost::common::Span<xgboost::HostDeviceVector<int>> positions,
              std::vector<xgboost::RegTree*> const& trees) override;

  Configured Configure(xgboost::Args const& args) override { return stock_->Configure(args); }
  void LoadConfig(xgboost::Json const& in) override { stock_->LoadConfig(in); }
  void SaveConfig(xgboost::Json* out) const override { stock_->SaveConfig(out); }
  [[nodiscard]] char const* Name() const override { return stock_->Name(); }

 private:
  xgboost::ObjInfo const* task_;
  std::unique_ptr<xgboost::TreeUpdater> stock_;
  dispatch::BoosterState state_;
};

/// Why the engine cannot do the work of a booster's updaters, or nothing.
std::string ObstacleIn(xgboost::gbm::GBTreeTrainParam const& param,
                       std::vector<std::unique_ptr<xgboost::TreeUpdater>> const& updaters);

/// Takes `kUpdaterName` out of a tree booster's config, which must open without Sapwood.
void NameStockUpdaters(xgboost::Json* config);

}  // namespace sapwood::plugin
