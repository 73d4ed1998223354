// What XGBoost's learner and booster keep for their own subclasses. The calls from Python need them
// to reach the booster's state; python/sapwood/_patches/core.py has what each call saves.
#pragma once

#include <memory>
#include <vector>

#include "plugin/internals/version.h"
#include "xgboost/learner.h"
#include "xgboost/metric.h"
#include "xgboost/objective.h"

namespace sapwood::plugin {

struct LearnerParts : xgboost::Learner {
  static auto* Objective(Learner const& of) { return (of.*&LearnerParts::obj_).get(); }
  static auto& Booster(Learner& of) { return of.*&LearnerParts::gbm_; }
  static auto const& Metrics(Learner const& of) { return of.*&LearnerParts::metrics_; }
};

struct BoosterParts : xgboost::gbm::GBTree {
  static auto const& Model(GBTree const& of) { return of.*&BoosterParts::model_; }
};

}  // namespace sapwood::plugin
