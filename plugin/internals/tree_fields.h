// Writes the arrays of a tree with scalar leaves. XGBoost's `ExpandNode` resizes four of them twice
// for each split. For 255 splits this takes 5 us in place of 26.
#pragma once

#include "sapwood/trainer.h"
#include "xgboost/tree_model.h"

namespace sapwood::plugin {

/// `out` is a fresh tree, and ends as a series of `ExpandNode` calls would leave it.
void WriteScalarTree(GrownTree const& grown, xgboost::RegTree* out);

}  // namespace sapwood::plugin
