#include "plugin/booster/adoption.h"

#include <memory>
#include <mutex>

#include "plugin/internals/device_request.h"
#include "plugin/internals/learner_parts.h"

namespace sapwood::plugin {
namespace {

using xgboost::GradientBooster;
using xgboost::gbm::GBTree;

bool IsStock(GradientBooster const& booster) { return typeid(booster) == typeid(GBTree); }

void Adopt(xgboost::Context const* ctx, std::unique_ptr<GradientBooster>* booster) {
  static auto& mutex = *new std::mutex;
  std::lock_guard const lock{mutex};
  if (!IsStock(**booster)) return;
  auto const& trees = BoosterParts::Model(static_cast<GBTree const&>(**booster));
  if (!trees.trees_to_update.empty()) return;  // Those would not be saved.
  xgboost::Json model{xgboost::Object{}};
  xgboost::Json config{xgboost::Object{}};
  (*booster)->SaveModel(&model);
  (*booster)->SaveConfig(&config);
  std::unique_ptr<GradientBooster> own{GradientBooster::Create("gbtree", ctx, &ShapeOf(trees))};
  own->LoadModel(model);
  own->LoadConfig(config);
  own->Configure({});
  booster->swap(own);
  static_cast<TreeBooster&>(**booster).replaced = std::move(own);
}

}  // namespace

TreeBooster* OwnBooster(xgboost::Learner* learner) {
  learner->Configure();
  if (!RequestedDevice(learner->Ctx())) return nullptr;
  auto& booster = LearnerParts::Booster(*learner);
  if (IsStock(*booster)) Adopt(learner->Ctx(), &booster);
  return dynamic_cast<TreeBooster*>(booster.get());
}

}  // namespace sapwood::plugin
