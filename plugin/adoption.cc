#include "adoption.h"

#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "c_api/c_api_error.h"
#include "device_request.h"
#include "learner_parts.h"
#include "private_member.h"
#include "tree_booster.h"

namespace sapwood::plugin {

using xgboost::gbm::GBTree;
SAPWOOD_EXPOSE(BoosterModel, GBTree, xgboost::gbm::GBTreeModel, model_);
SAPWOOD_EXPOSE(LearnerBooster, xgboost::Learner, std::unique_ptr<xgboost::GradientBooster>, gbm_);

namespace {

/// It keeps the booster that it replaced, in which another thread may still be.
struct AdoptedBooster : TreeBooster {
  using TreeBooster::TreeBooster;
  std::unique_ptr<xgboost::GradientBooster> replaced;
};

GBTree* StockBooster(xgboost::Learner const& learner) {
  xgboost::GradientBooster* const booster = LearnerParts::Booster(learner);
  return booster != nullptr && typeid(*booster) == typeid(GBTree) ? static_cast<GBTree*>(booster)
                                                                  : nullptr;
}

}  // namespace

int Adopt(xgboost::Learner* learner) {
  if (learner == nullptr || StockBooster(*learner) == nullptr) return 0;
  API_BEGIN();
  learner->Configure();
  if (!RequestedDevice(learner->Ctx())) return 0;
  static auto& mutex = *new std::mutex;
  std::lock_guard const lock{mutex};
  GBTree const* const stock = StockBooster(*learner);
  // Trees that wait to be updated are not saved.
  if (stock == nullptr || !(stock->*MemberOf(BoosterModel{})).trees_to_update.empty()) return 0;
  xgboost::Json model{xgboost::Object{}};
  xgboost::Json config{xgboost::Object{}};
  stock->SaveModel(&model);
  stock->SaveConfig(&config);
  auto own = std::make_unique<AdoptedBooster>(
      (stock->*MemberOf(BoosterModel{})).learner_model_param, learner->Ctx());
  own->LoadModel(model);
  own->LoadConfig(config);
  own->Configure({});
  AdoptedBooster* const adopted = own.get();
  adopted->replaced = std::move(own);
  adopted->replaced.swap(learner->*MemberOf(LearnerBooster{}));
  API_END();
}

}  // namespace sapwood::plugin
