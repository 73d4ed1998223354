// Enters the plugin in XGBoost's registries.
#include "plugin/internals/device_request.h"
#include "plugin/internals/layout_check.h"
#include "plugin/load/entry.h"
#include "plugin/v3_4/booster.h"
#include "plugin/v3_4/linear_booster.h"
#include "plugin/v3_4/updater.h"

namespace sapwood::plugin {
namespace {

using xgboost::Context;

template <typename Registered, typename Make>
void Register(char const* name, Make make) {
  dmlc::Registry<Registered>::Get()
      ->__REGISTER__(name)
      .describe("Runs on Sapwood's kernels where the device is a GPU.")
      .set_body(make);
}

/// Models and configs name their booster, so ours take the stock names.
auto& MakerOf(char const* name) {
  using Registered = xgboost::GradientBoosterReg;
  return const_cast<Registered*>(dmlc::Registry<Registered>::Find(name))->body;
}

void Install(runtime::StartTeam team) {
  runtime::UseTeam(team);
  WatchDeviceParameter();
  Register<xgboost::PredictorReg>("sapwood_predictor", [](Context const* ctx) {
    return new Predictor{ctx, ctx->IsCUDA(), nullptr};
  });
  Register<xgboost::TreeUpdaterReg>(
      kUpdaterName,
      [](Context const* ctx, xgboost::ObjInfo const* task) { return new Updater{ctx, task}; });
  using Shape = xgboost::LearnerModelParam;
  MakerOf("gbtree") = [](Shape const* shape, Context const* ctx) {
    return new Booster{shape, ctx};
  };
  MakerOf("gblinear") = [stock = MakerOf("gblinear")](Shape const* shape, Context const* ctx) {
    return new LinearBooster{ctx, stock(shape, ctx)};
  };
}

}  // namespace
}  // namespace sapwood::plugin

sapwood::plugin::Entry const* SapwoodPlugin() {
  using namespace sapwood;  // NOLINT(google-build-using-namespace)
  static constexpr plugin::Entry kEntry{&plugin::FindMismatch, &plugin::Install,
                                        &dispatch::CountsAsJson, &dispatch::DescribeBackends};
  return &kEntry;
}
