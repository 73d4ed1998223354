// The updaters and predictors of a booster whose class no header shows, so that ours can take their
// place. It saves no time: without it XGBoost 3.2's DART could not run on the engine at all.
#pragma once

#include "gbm/gbtree.h"

namespace sapwood::plugin {

struct WorkingParts : xgboost::gbm::GBTree {
  static auto& Updaters(GBTree& of) { return of.*&WorkingParts::updaters_; }
  static auto& CpuPredictor(GBTree& of) { return of.*&WorkingParts::cpu_predictor_; }
  static auto& GpuPredictor(GBTree& of) { return of.*&WorkingParts::gpu_predictor_; }
};

}  // namespace sapwood::plugin
