// Enters the plugin in XGBoost's registries.
#pragma once

#include "plugin/internals/version.h"

namespace sapwood::plugin {

/// Each version's folder defines these. The linear booster wraps XGBoost's, to count its fallbacks.
xgboost::GradientBooster* MakeTreeBooster(ModelShape const* shape, xgboost::Context const* ctx);
xgboost::GradientBooster* MakeLinearBooster(xgboost::Context const* ctx,
                                            xgboost::GradientBooster* stock);
void RegisterPredictor();

inline constexpr char const* kDescription = "Runs on Sapwood's kernels where the device is a GPU.";

}  // namespace sapwood::plugin
