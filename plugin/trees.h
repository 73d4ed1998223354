// Trees, from XGBoost's form to the engine's and back.
#pragma once

#include "sapwood/model.h"
#include "sapwood/trainer.h"
#include "xgboost/context.h"
#include "xgboost/tree_model.h"

namespace sapwood::plugin {

Tree ReadTree(xgboost::RegTree const& tree, int output);

/// `out` is a fresh tree, and `cpu` a context on the CPU.
void WriteTree(GrownTree const& grown, float learning_rate, xgboost::Context const* cpu,
               xgboost::RegTree* out);

}  // namespace sapwood::plugin
