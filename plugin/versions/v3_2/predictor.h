#pragma once

#include <memory>

#include "plugin/versions/until_3_3/predictor.h"

namespace sapwood::plugin {

class Predictor : public ExplainingPredictor {
 public:
  using ExplainingPredictor::ExplainingPredictor;

  void PredictBatch(xgboost::DMatrix* matrix, CacheEntry* out, GBTreeModel const& model, int begin,
                    int end) const override {
    Add(matrix, out, model, begin, end, nullptr,
        [&](auto& stock) { stock.PredictBatch(matrix, out, model, begin, end); });
  }
  bool InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, GBTreeModel const& model,
                      float missing, CacheEntry* out, int begin, int end) const override {
    return InPlace(*proxy, model, missing, out, begin, end, nullptr, [&](auto& stock) {
      return stock.InplacePredict(proxy, model, missing, out, begin, end);
    });
  }
};

}  // namespace sapwood::plugin
