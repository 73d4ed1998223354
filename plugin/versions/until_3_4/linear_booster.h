#pragma once

#include "plugin/booster/wrapped_booster.h"

namespace sapwood::plugin {

/// All but `PredictLeaf`, whose signature differs.
class LinearBoosterBase : public WrappedBooster {
 public:
  using WrappedBooster::WrappedBooster;

  void DoBoost(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients, CacheEntry* cache,
               xgboost::ObjFunction const* objective) override {
    Pass(Operation::kTrain, [&] { stock_->DoBoost(matrix, gradients, cache, objective); });
  }
  void PredictBatch(xgboost::DMatrix* matrix, CacheEntry* out, bool training, int begin,
                    int end) override {
    Pass(Operation::kPredict, [&] { stock_->PredictBatch(matrix, out, training, begin, end); });
  }
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                           bool approximate) override {
    Pass(Operation::kShap,
         [&] { stock_->PredictContribution(matrix, out, begin, end, approximate); });
  }
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                                       bool approximate) override {
    Pass(Operation::kInteractions,
         [&] { stock_->PredictInteractionContributions(matrix, out, begin, end, approximate); });
  }

  [[nodiscard]] bool ModelFitted() const override { return stock_->ModelFitted(); }
};

}  // namespace sapwood::plugin
