#include "backends.h"

#include <sstream>

#include "ledger.h"
#include "modules.h"
#include "runtime/parallel.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

Device Choose(Backend* backend, xgboost::Context const* ctx, int ordinal) {
  Engine const& engine = backend->Open();
  engine.UseTeam(runtime::TeamInUse());
  if (int const count = engine.DeviceCount(); ordinal >= count) {
    std::string const visible = "Only " + std::to_string(count) + " GPUs are visible, ";
    if (ctx->fail_on_invalid_gpu_id)
      LOG(FATAL) << visible << "ordinal " << ordinal << " is invalid.";
    ordinal %= count;
    WarnOnce(visible + "setting device ordinal to " + std::to_string(ordinal));
  }
  backend->Check(ordinal);
  return {&engine, backend->Name(), ordinal, ctx->IsCUDA() && backend == Backends().data()};
}

}  // namespace

Device OpenDevice(xgboost::Context const* ctx, int ordinal) {
  try {
    return WithBackend([&](Backend* backend) { return Choose(backend, ctx, ordinal); });
  } catch (InvalidInput const& error) {
    throw dmlc::Error{error.what()};
  }
}

std::string DescribeBackends() {
  std::ostringstream text;
  for (Backend& backend : Backends()) {
    text << "backend " << backend.Name() << ": ";
    try {
      Engine const& engine = backend.Open();
      int const count = engine.DeviceCount();
      text << count << (count == 1 ? " device, " : " devices, ") << engine.BytesHeld()
           << " bytes held\n";
      bool const real = &backend < Backends().data() + kRealBackends;
      for (int ordinal = 0; real && ordinal < count; ++ordinal) {
        text << "  device " << ordinal << ": ";
        try {
          text << engine.Describe(ordinal) << "\n";
        } catch (Unsupported const& problem) {
          text << "unusable: " << problem.what() << "\n";
        }
      }
    } catch (Unsupported const& problem) {
      text << "unusable: " << problem.what() << "\n";
    }
  }
  return text.str();
}

}  // namespace sapwood::plugin
