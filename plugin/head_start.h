// The first call on a loaded booster configures it, which on a CUDA host takes about as long as
// preparing its trees for SHAP. With few rows those two are most of the call, so they overlap.
#pragma once

#include "tree_booster.h"
#include "xgboost/learner.h"

namespace sapwood::plugin {

/// To be called before `XGBoosterPredictFromDMatrix`, with its arguments. Returns XGBoost's status.
int ConfigureWithHeadStart(xgboost::Learner* learner, char const* config);

/// The context is configured and the booster has its predictor, though the rest is still to come.
void OfferHeadStart(TreeBooster const& booster, xgboost::Context const* ctx);

}  // namespace sapwood::plugin
