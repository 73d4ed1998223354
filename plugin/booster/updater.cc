#include "plugin/booster/updater.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "plugin/booster/growth.h"
#include "plugin/booster/serving.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

Updater::Updater(xgboost::Context const* ctx, xgboost::ObjInfo const* task,
                 std::unique_ptr<xgboost::TreeUpdater> stock)
    : UpdaterBase{ctx}, task_{task}, stock_{std::move(stock)} {
  if (stock_ != nullptr) return;
  stock_.reset(Create(ctx->IsCUDA() ? "grow_gpu_hist" : "grow_quantile_histmaker", ctx, task));
}

void Updater::Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
                     xgboost::DMatrix* matrix,
                     xgboost::common::Span<xgboost::HostDeviceVector<int>> positions,
                     std::vector<xgboost::RegTree*> const& trees) {
  auto const stock = [&] { stock_->Update(param, gradients, matrix, positions, trees); };
  if (IsEmpty(*matrix)) return stock();
  auto const on_device = [&](Device const& device) {
    if (char const* obstacle = ObstacleIn(*param)) throw Unsupported{obstacle};
    auto const outputs = static_cast<int>(trees.front()->NumTargets());
    Growth growth{param, param->learning_rate, outputs, gradients, matrix, trees};
    if (RefitsLeaves(*task_)) {
      for (auto& leaves : positions) growth.row_leaves.push_back(&leaves);
    }
    try {
      Grow(ctx_, device, growth, &state_);
    } catch (Unsupported const& reason) {
      auto const is_fresh = [](xgboost::RegTree const* tree) { return tree->NumExtraNodes() == 0; };
      if (std::all_of(trees.begin(), trees.end(), is_fresh)) throw;
      LOG(FATAL) << "Sapwood stopped partway through a forest: " << reason.what();
    }
  };
  Serve(ctx_, Operation::kTrain, on_device, stock);
}

std::string ObstacleIn(xgboost::gbm::GBTreeTrainParam const& param,
                       std::vector<std::unique_ptr<xgboost::TreeUpdater>> const& updaters) {
  if (param.process_type != xgboost::TreeProcessType::kDefault) {
    return "process_type=update has no kernel";
  }
  std::string_view const name = updaters.size() == 1 ? updaters.front()->Name() : "";
  if (name == "grow_quantile_histmaker" || name == "grow_gpu_hist") return {};
  return "the updater `" + param.updater_seq + "` has no kernel";
}

void NameStockUpdaters(xgboost::Json* config) {
  using xgboost::String;
  xgboost::Json& param = (*config)["gbtree_train_param"];
  if (xgboost::get<String const>(param["updater_seq"]).find(kUpdaterName) == std::string::npos)
    return;
  std::string names;
  for (xgboost::Json const& updater : xgboost::get<xgboost::Array const>((*config)["updater"]))
    names += (names.empty() ? "" : ",") + xgboost::get<String const>(updater["name"]);
  for (char const* key : {"updater", "updater_seq"}) param[key] = names;
}

}  // namespace sapwood::plugin
