#include "plugin/booster/install.h"

#include "plugin/booster/tree_booster.h"
#include "plugin/booster/updater.h"
#include "plugin/internals/device_request.h"
#include "plugin/internals/layout_check.h"
#include "plugin/load/entry.h"

namespace sapwood::plugin {
namespace {

using xgboost::Context;

void Install(runtime::StartTeam team) {
  runtime::UseTeam(team);
  WatchDeviceParameter();
  RegisterBoosters();
  dmlc::Registry<xgboost::TreeUpdaterReg>::Get()
      ->__REGISTER__(kUpdaterName)
      .describe(kDescription)
      .set_body(
          [](Context const* ctx, xgboost::ObjInfo const* task) { return new Updater{ctx, task}; });
}

}  // namespace
}  // namespace sapwood::plugin

sapwood::plugin::Entry const* SapwoodPlugin() {
  using namespace sapwood;  // NOLINT(google-build-using-namespace)
  static constexpr plugin::Entry kEntry{&plugin::FindMismatch, &plugin::Install,
                                        &dispatch::CountsAsJson, &dispatch::DescribeBackends};
  return &kEntry;
}
