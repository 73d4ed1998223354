// The choice, for each call, between the engine and XGBoost's own code.
#pragma once

#include <functional>

#include "backends.h"
#include "ledger.h"
#include "xgboost/context.h"

namespace sapwood::plugin {

/// Runs `on_device` if the booster asked for a GPU, and otherwise `stock`, which also takes over if
/// that throws `Unsupported`. `on_device` may be tried twice, so when it throws it must have
/// changed nothing. Whatever `stock` calls goes straight to XGBoost too, and is not counted again.
void Serve(xgboost::Context const* ctx, Operation operation,
           std::function<void(Device const&)> const& on_device, std::function<void()> const& stock);

}  // namespace sapwood::plugin
