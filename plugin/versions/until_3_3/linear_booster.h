#pragma once

#include "plugin/versions/until_3_4/linear_booster.h"

namespace sapwood::plugin {

class LinearBooster final : public LinearBoosterBase {
 public:
  using LinearBoosterBase::LinearBoosterBase;

  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, unsigned begin, unsigned end) override {
    stock_->PredictLeaf(matrix, out, begin, end);
  }
};

}  // namespace sapwood::plugin
