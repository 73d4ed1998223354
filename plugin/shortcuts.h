// Two of XGBoost's C functions, each with the same effect and less waste. They need the booster to
// know which function it is being called from, so only callers that come through here gain: the
// Python package does. A booster on the CPU takes no shortcut.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gbm/gbtree_model.h"
#include "xgboost/objective.h"

namespace sapwood::plugin {

/// `XGBoosterUpdateOneIter`. Asked for margins, a booster cannot otherwise tell a built-in
/// objective from a custom one that needs them on the host. Knowing, it finishes the round itself,
/// with the engine's gradients if it can, and leaves the rest of the call by throwing
/// `RoundFinished`.
int UpdateOneIter(void* booster, int iteration, void* matrix);

struct BuiltInRound {
  xgboost::ObjFunction* objective;
  int iteration;
};
struct RoundFinished {};

/// The round that this thread is starting on the booster of `ctx`, if any. Given out once.
std::optional<BuiltInRound> TakePendingRound(xgboost::Context const* ctx);

/// `XGBoosterReset`, which ends every fit. XGBoost saves the model and loads it into a new booster,
/// which can take as long as growing it did. Here the trees are handed over as they are.
int Reset(void* booster);

struct Handover {
  void const* giver{nullptr};
  std::vector<std::unique_ptr<xgboost::RegTree>> trees;
  std::vector<xgboost::bst_target_t> outputs;
  std::vector<xgboost::bst_tree_t> round_starts{0};
  std::vector<float> weights;

  void Swap(xgboost::gbm::GBTreeModel* model);
};

/// Not null while this thread resets the booster of `ctx`.
Handover* PendingReset(xgboost::Context const* ctx);

}  // namespace sapwood::plugin
