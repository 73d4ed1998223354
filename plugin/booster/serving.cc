#include "plugin/booster/serving.h"

#include <memory>
#include <string>

#include "plugin/booster/collective.h"
#include "plugin/internals/device_request.h"
#include "sapwood/error.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

/// XGBoost was told `cpu`, so it is silent. Users search for its words, and filter by them.
void WarnForXGBoostToo(std::string const& message) {
  if (dispatch::HasDevices()) return Warn(message);
  Warn(message +
       " No visible GPU is found, setting device to CPU. Device is changed from GPU to CPU as we "
       "couldn't find any available GPU on the system.");
}

std::optional<dispatch::DeviceRequest> RequestOf(xgboost::Context const* ctx) {
  std::optional<int> const ordinal = RequestedDevice(ctx);
  if (!ordinal) return {};
  return {{*ordinal, ctx->fail_on_invalid_gpu_id, ctx->IsCUDA(),
           ctx->IsCUDA() ? Warn : WarnForXGBoostToo}};
}

}  // namespace

void Warn(std::string const& message) { LOG(WARNING) << message; }

void Serve(xgboost::Context const* ctx, Operation operation, dispatch::OnDevice const& on_device,
           std::function<void()> const& stock) try {
  auto const peers = operation == Operation::kTrain ? MakePeers(ctx, false) : nullptr;
  dispatch::Serve(operation, RequestOf(ctx), peers.get(), on_device, stock);
} catch (InvalidInput const& error) {
  throw dmlc::Error{error.what()};
} catch (dispatch::FallbackRefused const& error) {
  throw dmlc::Error{error.what()};
}

bool Attempt(xgboost::Context const* ctx, dispatch::OnDevice const& work) try {
  std::optional<dispatch::DeviceRequest> const request = RequestOf(ctx);
  return request && !dispatch::Attempt(*request, work);
} catch (InvalidInput const& error) {
  throw dmlc::Error{error.what()};
}

}  // namespace sapwood::plugin
