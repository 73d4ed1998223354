#include "plugin/booster/install.h"

#include "plugin/booster/tree_booster.h"
#include "plugin/booster/updater.h"
#include "plugin/internals/device_request.h"
#include "plugin/internals/layout_check.h"
#include "plugin/load/entry.h"

namespace sapwood::plugin {
namespace {

using xgboost::Context;

/// Models and configs name their booster, so ours take the stock names.
auto& MakerOf(char const* name) {
  using Registered = xgboost::GradientBoosterReg;
  return const_cast<Registered*>(dmlc::Registry<Registered>::Find(name))->body;
}

void Install(runtime::StartTeam team) {
  runtime::UseTeam(team);
  WatchDeviceParameter();
  RegisterPredictor();
  dmlc::Registry<xgboost::TreeUpdaterReg>::Get()
      ->__REGISTER__(kUpdaterName)
      .describe(kDescription)
      .set_body(
          [](Context const* ctx, xgboost::ObjInfo const* task) { return new Updater{ctx, task}; });
  MakerOf("gbtree") = MakeTreeBooster;
  MakerOf("gblinear") = [stock = MakerOf("gblinear")](ModelShape const* shape, Context const* ctx) {
    return MakeLinearBooster(ctx, stock(shape, ctx));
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
