// What XGBoost keeps in the same place from 3.3 on.
#pragma once

#include "xgboost/context.h"

namespace sapwood::plugin {

inline auto& GeneratorOf(xgboost::Context const* ctx) { return ctx->Rng(); }

}  // namespace sapwood::plugin
