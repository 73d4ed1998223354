#include "shortcuts.h"

#include <utility>

#include "device_request.h"
#include "learner_parts.h"
#include "xgboost/c_api.h"

namespace sapwood::plugin {

namespace {

struct Call {
  xgboost::Learner* learner;
  std::optional<int> iteration;
  Handover* handover;
};

thread_local Call* current_call = nullptr;

class CallScope {
 public:
  explicit CallScope(Call call) : call_{call}, outer_{std::exchange(current_call, &call_)} {}
  ~CallScope() { current_call = outer_; }
  CallScope(CallScope const&) = delete;
  CallScope& operator=(CallScope const&) = delete;

 private:
  Call call_;
  Call* outer_;
};

Call* CallOn(xgboost::Context const* ctx) {
  return current_call != nullptr && current_call->learner->Ctx() == ctx ? current_call : nullptr;
}

}  // namespace

int UpdateOneIter(void* booster, int iteration, void* matrix) {
  CallScope const scope{{static_cast<xgboost::Learner*>(booster), iteration, nullptr}};
  try {
    return XGBoosterUpdateOneIter(booster, iteration, matrix);
  } catch (RoundFinished const&) {
    return 0;
  }
}

std::optional<BuiltInRound> TakePendingRound(xgboost::Context const* ctx) {
  Call* call = CallOn(ctx);
  if (call == nullptr || !RequestedDevice(ctx)) return {};
  std::optional<int> const iteration = std::exchange(call->iteration, {});
  if (!iteration) return {};
  return BuiltInRound{LearnerParts::Objective(*call->learner), *iteration};
}

int Reset(void* booster) {
  Handover handover;
  CallScope const scope{{static_cast<xgboost::Learner*>(booster), {}, &handover}};
  return XGBoosterReset(booster);
}

void Handover::Swap(xgboost::gbm::GBTreeModel* model) {
  trees.swap(model->trees);
  outputs.swap(model->tree_info.HostVector());
  round_starts.swap(model->iteration_indptr);
  weights.swap(model->weight_drop);
  model->param.num_trees = static_cast<int>(model->trees.size());
}

Handover* PendingReset(xgboost::Context const* ctx) {
  Call const* call = CallOn(ctx);
  if (call == nullptr || call->handover == nullptr) return nullptr;
  return call->handover->giver != nullptr || RequestedDevice(ctx) ? call->handover : nullptr;
}

}  // namespace sapwood::plugin
