#pragma once

#include "plugin/booster/tree_booster.h"
#include "xgboost/learner.h"

namespace sapwood::plugin {

/// Configures the learner. Returns its booster, or null unless that is a tree booster on a GPU.
///
/// A learner from before the plugin came holds XGBoost's own booster, and is given ours in its
/// place. Other threads may be predicting with it meanwhile.
TreeBooster* OwnBooster(xgboost::Learner* learner);

}  // namespace sapwood::plugin
