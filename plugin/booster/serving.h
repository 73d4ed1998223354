// The fallback policy, for a booster's context.
#pragma once

#include <functional>
#include <optional>

#include "dispatch/serve.h"
#include "xgboost/context.h"

namespace sapwood::plugin {

using dispatch::Device;
using dispatch::Operation;

/// `dispatch::Serve` on the device that `ctx` asks for. Errors become XGBoost's own kind.
void Serve(xgboost::Context const* ctx, Operation operation, dispatch::OnDevice const& on_device,
           std::function<void()> const& stock);

/// `dispatch::Attempt` likewise, on this worker alone. Returns whether the work was done.
bool Attempt(xgboost::Context const* ctx, dispatch::OnDevice const& work);

/// Through XGBoost's log, which Python turns into a warning.
void Warn(std::string const& message);

}  // namespace sapwood::plugin
