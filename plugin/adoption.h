// A booster that was made before the plugin came holds XGBoost's own tree booster.
#pragma once

#include "xgboost/learner.h"

namespace sapwood::plugin {

/// Gives such a learner ours in its place, with the same trees, if it asks for a GPU. Returns
/// XGBoost's status. Other threads may be predicting with the learner meanwhile.
int Adopt(xgboost::Learner* learner);

}  // namespace sapwood::plugin
