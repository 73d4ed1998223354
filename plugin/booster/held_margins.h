// Margins that stay on the device between rounds.
//
// XGBoost caches margins for each matrix and thread, with the number of rounds that they hold. Held
// margins are the contents of such an entry, moved to the device: the entry keeps its count and is
// left empty, and is filled again before XGBoost reads it. So they start anew, from a new base
// margin or base score, exactly when XGBoost's own would.
#pragma once

#include <memory>

#include "dispatch/booster_state.h"
#include "plugin/internals/version.h"

namespace sapwood::plugin {

/// Moves the entry's margins to the device, adds the rounds that they lack, and brings the labels.
/// The model has no tree weights.
std::shared_ptr<dispatch::HeldMargins> Hold(xgboost::Context const* ctx,
                                            dispatch::Device const& device,
                                            xgboost::DMatrix* matrix,
                                            xgboost::gbm::GBTreeModel const& model,
                                            CacheEntry* entry, dispatch::BoosterState* state);

/// Makes the entry whole, for a caller that wants the first `rounds` rounds in it, or with a
/// negative number will change it in some other way.
void GiveBack(xgboost::Context const* ctx, xgboost::DMatrix* matrix, std::size_t outputs,
              int rounds, CacheEntry* entry, dispatch::BoosterState* state);

}  // namespace sapwood::plugin
