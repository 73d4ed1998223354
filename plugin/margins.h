#pragma once

#include "backends.h"
#include "sapwood/model.h"
#include "xgboost/host_device_vector.h"

namespace sapwood::plugin {

/// XGBoost's predictions, for writing, on the side where XGBoost will next want them.
inline Margins ToMargins(xgboost::Context const* ctx, Device const& device,
                         xgboost::HostDeviceVector<float>* predictions) {
  if (!device.shares_cuda) return {predictions->HostPointer(), Memory::kHost};
  predictions->SetDevice(ctx->Device());
  return {predictions->DevicePointer(), Memory::kDevice};
}

}  // namespace sapwood::plugin
