#include "plugin/booster/install.h"

#include "plugin/v3_5/booster.h"
#include "plugin/v3_5/linear_booster.h"

namespace sapwood::plugin {

using xgboost::Context;
using xgboost::GradientBooster;

GradientBooster* MakeTreeBooster(ModelShape const* shape, Context const* ctx) {
  return new Booster{shape, ctx};
}

GradientBooster* MakeLinearBooster(Context const* ctx, GradientBooster* stock) {
  return new LinearBooster{ctx, stock};
}

void RegisterPredictor() {}  // XGBoost 3.5 has no predictors.

}  // namespace sapwood::plugin
