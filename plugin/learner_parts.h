#pragma once

#include "xgboost/gbm.h"
#include "xgboost/learner.h"
#include "xgboost/metric.h"
#include "xgboost/objective.h"

namespace sapwood::plugin {

/// XGBoost keeps these for its own subclass.
struct LearnerParts : xgboost::Learner {
  static xgboost::ObjFunction* Objective(Learner const& of) {
    return (of.*&LearnerParts::obj_).get();
  }
  static xgboost::GradientBooster* Booster(Learner const& of) {
    return (of.*&LearnerParts::gbm_).get();
  }
  static auto const& Metrics(Learner const& of) { return of.*&LearnerParts::metrics_; }
};

}  // namespace sapwood::plugin
