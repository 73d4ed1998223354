#include "plugin/v3_4/predictor.h"

#include <utility>

namespace sapwood::plugin {

using xgboost::DMatrix;

Predictor::Predictor(xgboost::Context const* ctx, bool for_gpu,
                     std::shared_ptr<dispatch::BoosterState> state)
    : xgboost::Predictor{ctx},
      for_gpu_{for_gpu},
      stock_{Create(for_gpu ? "gpu_predictor" : "cpu_predictor", ctx)},
      state_{std::move(state)} {}

std::shared_ptr<dispatch::BoosterState> Predictor::State() const {
  return state_ != nullptr ? state_ : std::make_shared<dispatch::BoosterState>();
}

std::shared_ptr<xgboost::Predictor> Predictor::StockFor(xgboost::Context const* ctx) const {
  return ctx == ctx_ ? stock_ : std::shared_ptr<xgboost::Predictor>{Create("cpu_predictor", ctx)};
}

void Predictor::PredictBatch(DMatrix* matrix, CacheEntry* out, GBTreeModel const& model,
                             int tree_begin, int tree_end,
                             std::vector<float> const* weights) const {
  auto const state = State();
  Predictions const calls{ctx_, state.get(), model};
  auto const stock = [&](xgboost::Context const* ctx) {
    StockFor(ctx)->PredictBatch(matrix, out, model, tree_begin, tree_end, weights);
  };
  // Given a GPU's context, the CPU's predictor would read categories from device memory and crash.
  calls.Add(matrix, tree_begin, tree_end, weights, &out->predictions,
            [&] { for_gpu_ ? stock(ctx_) : calls.FallBack(true, stock); });
}

bool Predictor::InplacePredict(std::shared_ptr<DMatrix> proxy, GBTreeModel const& model,
                               float missing, CacheEntry* out, int tree_begin, int tree_end) const {
  bool known = true;
  Predictions{ctx_, State().get(), model}.InPlace(
      *proxy, missing, tree_begin, tree_end, &out->predictions,
      [&] { known = stock_->InplacePredict(proxy, model, missing, out, tree_begin, tree_end); });
  return known;
}

void Predictor::PredictLeaf(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                            int tree_end) const {
  Predictions{ctx_, State().get(), model}.Leaves(matrix, tree_end, out, [&](auto const* ctx) {
    StockFor(ctx)->PredictLeaf(matrix, out, model, tree_end);
  });
}

void Predictor::PredictContribution(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                                    int tree_end, bool approximate, int condition,
                                    unsigned condition_feature) const {
  char const* obstacle = condition != 0 ? "conditional SHAP values have no kernel" : nullptr;
  Predictions{ctx_, State().get(), model}.Explain(
      matrix, tree_end, false, approximate ? kNoApproximation : obstacle, out,
      [&](auto const* ctx) {
        StockFor(ctx)->PredictContribution(matrix, out, model, tree_end, approximate, condition,
                                           condition_feature);
      });
}

void Predictor::PredictInteractionContributions(DMatrix* matrix, Floats* out,
                                                GBTreeModel const& model, int tree_end,
                                                bool approximate) const {
  Predictions{ctx_, State().get(), model}.Explain(
      matrix, tree_end, true, approximate ? kNoApproximation : nullptr, out, [&](auto const* ctx) {
        StockFor(ctx)->PredictInteractionContributions(matrix, out, model, tree_end, approximate);
      });
}

}  // namespace sapwood::plugin
