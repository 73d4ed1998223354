#pragma once

#include <memory>
#include <vector>

#include "plugin/booster/wrapped_booster.h"

namespace sapwood::plugin {

class LinearBooster final : public WrappedBooster {
 public:
  using Matrix = std::shared_ptr<xgboost::DMatrix>;
  using Extents = std::vector<bst_ulong>;
  using WrappedBooster::WrappedBooster;

  void DoBoost(Matrix matrix, xgboost::GradientContainer* gradients,
               xgboost::ObjFunction const* objective) override {
    Pass(Operation::kTrain, [&] { stock_->DoBoost(matrix, gradients, objective); });
  }
  Extents PredictBatch(Matrix matrix, Floats* out, bool training, int begin, int end) override {
    Extents shape;
    Pass(Operation::kPredict,
         [&] { shape = stock_->PredictBatch(matrix, out, training, begin, end); });
    return shape;
  }
  Extents PredictContribution(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                              bool approximate) override {
    Extents shape;
    Pass(Operation::kShap,
         [&] { shape = stock_->PredictContribution(matrix, out, begin, end, approximate); });
    return shape;
  }
  Extents PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                                          bool approximate) override {
    Extents shape;
    Pass(Operation::kInteractions, [&] {
      shape = stock_->PredictInteractionContributions(matrix, out, begin, end, approximate);
    });
    return shape;
  }
  Extents PredictLeaf(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                      bool strict) override {
    return stock_->PredictLeaf(matrix, out, begin, end, strict);
  }
};

}  // namespace sapwood::plugin
