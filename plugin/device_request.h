// Which GPU a booster asked for.
#pragma once

#include <optional>

#include "xgboost/context.h"

namespace sapwood::plugin {

/// Wraps the `device` parameter of every `Context`. Where XGBoost has no GPU of its own it would
/// turn `cuda` into `cpu` and forget; so the request is noted, XGBoost is told `cpu`, and the
/// request is given back in saved configs. That is how it survives copies, pickles and resets.
void WatchDeviceParameter();

/// The ordinal, or nothing for a booster on the CPU and while Sapwood is off.
std::optional<int> RequestedDevice(xgboost::Context const* ctx);

}  // namespace sapwood::plugin
