// Which GPU a booster asked for. XGBoost has no hook for that, so this replaces the entry of the
// `device` parameter. It saves no time: without it `device` could not name an AMD GPU at all.
#pragma once

#include <optional>

#include "xgboost/context.h"

namespace sapwood::plugin {

/// Wraps the `device` parameter of every `Context`. Where XGBoost has no GPU of its own it would
/// turn `cuda` into `cpu` and forget; so the request is noted, XGBoost is told `cpu`, and the
/// request is given back in saved configs. That is how it survives copies and pickles. Where no
/// backend has a device either, configs say `cpu`, as XGBoost's own do.
void WatchDeviceParameter();

/// The ordinal, or nothing for a booster on the CPU and while Sapwood is off.
std::optional<int> RequestedDevice(xgboost::Context const* ctx);

/// Notes the request again, after a config that may have said `cpu` was loaded.
void KeepRequest(xgboost::Context const* ctx, int ordinal);

}  // namespace sapwood::plugin
