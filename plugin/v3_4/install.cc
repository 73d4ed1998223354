#include "plugin/booster/install.h"

#include "plugin/v3_4/booster.h"
#include "plugin/v3_4/linear_booster.h"

namespace sapwood::plugin {

using xgboost::Context;
using xgboost::GradientBooster;

GradientBooster* MakeTreeBooster(ModelShape const* shape, Context const* ctx) {
  return new Booster{shape, ctx};
}

GradientBooster* MakeLinearBooster(Context const* ctx, GradientBooster* stock) {
  return new LinearBooster{ctx, stock};
}

void RegisterPredictor() {
  dmlc::Registry<xgboost::PredictorReg>::Get()
      ->__REGISTER__("sapwood_predictor")
      .describe(kDescription)
      .set_body([](Context const* ctx) { return new Predictor{ctx, ctx->IsCUDA(), nullptr}; });
}

}  // namespace sapwood::plugin
