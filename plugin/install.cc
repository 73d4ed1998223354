// Enters the plugin in XGBoost's registries.
//
// The tree booster names its predictors and updaters in code, so besides adding names of our own we
// replace what the stock names make, and keep the originals to fall back on.
#include <string>

#include "backends.h"
#include "device_request.h"
#include "layout_check.h"
#include "ledger.h"
#include "linear_booster.h"
#include "load/entry.h"
#include "predictor.h"
#include "settings.h"
#include "tree_booster.h"
#include "updater.h"

namespace sapwood::plugin {
namespace {

using xgboost::Context;

/// Null if this host lacks it.
template <typename Entry>
Entry* Find(char const* name) {
  return const_cast<Entry*>(dmlc::Registry<Entry>::Find(name));
}

/// Wraps what the stock entries make, and adds `own_name`, which follows the booster's device.
template <typename Entry, typename Wrap>
void Replace(char const* cpu_name, char const* gpu_name, char const* own_name, Wrap wrap) {
  auto* cpu = Find<Entry>(cpu_name);
  auto* gpu = Find<Entry>(gpu_name);
  cpu->body = wrap(cpu->body, false);
  if (gpu != nullptr) gpu->body = wrap(gpu->body, true);
  dmlc::Registry<Entry>::Get()
      ->__REGISTER__(own_name)
      .describe("Runs on Sapwood's kernels where the device is a GPU.")
      .set_body([cpu, gpu](Context const* ctx, auto... rest) {
        return (ctx->IsCUDA() ? gpu : cpu)->body(ctx, rest...);
      });
}

void Install(runtime::StartTeam team) {
  runtime::UseTeam(team);
  WatchDeviceParameter();

  MakePredictor const make_cpu = Find<xgboost::PredictorReg>("cpu_predictor")->body;
  Replace<xgboost::PredictorReg>("cpu_predictor", "gpu_predictor", "sapwood_predictor",
                                 [&](MakePredictor const& stock, bool for_gpu) {
                                   return [make_gpu = for_gpu ? stock : nullptr,
                                           make_cpu](Context const* ctx) {
                                     return new Predictor{ctx, make_gpu, make_cpu};
                                   };
                                 });
  Replace<xgboost::TreeUpdaterReg>("grow_quantile_histmaker", "grow_gpu_hist", kUpdaterName,
                                   [](auto const& stock, bool /*for_gpu*/) {
                                     return
                                         [stock](Context const* ctx, xgboost::ObjInfo const* task) {
                                           return new Updater{ctx, stock(ctx, task)};
                                         };
                                   });

  using Shape = xgboost::LearnerModelParam;
  Find<xgboost::GradientBoosterReg>("gbtree")->body = [](Shape const* shape, Context const* ctx) {
    return new TreeBooster{shape, ctx};
  };
  auto* linear = Find<xgboost::GradientBoosterReg>("gblinear");
  linear->body = [stock = linear->body](Shape const* shape, Context const* ctx) {
    return new LinearBooster{ctx, stock(shape, ctx)};
  };
}

char const* Stats() {
  thread_local std::string text;
  text = CountsAsJson();
  return text.c_str();
}

char const* Info() {
  thread_local std::string text;
  text = "settings: SAPWOOD_BACKEND=" + std::string{BackendSetting()} +
         " SAPWOOD_FALLBACK=" + std::string{FallbackSetting()} + "\n" + DescribeBackends();
  return text.c_str();
}

}  // namespace
}  // namespace sapwood::plugin

sapwood::plugin::Entry const* SapwoodPlugin() {
  namespace plugin = sapwood::plugin;
  static constexpr plugin::Entry kEntry{&plugin::FindMismatch, &plugin::Install, &plugin::Stats,
                                        &plugin::Info};
  return &kEntry;
}
