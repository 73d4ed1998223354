#include "plugin/v3_4/predictor.h"

#include <utility>

#include "plugin/data/tables.h"
#include "plugin/internals/device_request.h"
#include "plugin/model/host_output.h"
#include "plugin/model/trees.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

using xgboost::DMatrix;

void ServeInPlace(xgboost::Context const* ctx, DMatrix const& proxy,
                  xgboost::gbm::GBTreeModel const& model, float missing,
                  xgboost::PredictionCacheEntry* out,
                  std::function<Inference(Device const&)> const& on,
                  std::function<void()> const& stock) {
  auto const on_device = [&](Device const& device) {
    on(device).Predict(DescribeProxy(ctx, device, proxy, model, missing), proxy.Info(),
                       &out->predictions);
  };
  Serve(ctx, Operation::kPredict, on_device, stock);
}

Predictor::Predictor(xgboost::Context const* ctx, bool for_gpu,
                     std::shared_ptr<dispatch::BoosterState> state)
    : xgboost::Predictor{ctx},
      for_gpu_{for_gpu},
      stock_{Create(for_gpu ? "gpu_predictor" : "cpu_predictor", ctx)},
      state_{std::move(state)} {}

std::shared_ptr<dispatch::BoosterState> Predictor::State() const {
  return state_ != nullptr ? state_ : std::make_shared<dispatch::BoosterState>();
}

void Predictor::WithStock(bool prefer_cpu, Use const& use) const {
  if (!ctx_->IsCUDA() || !RequestedDevice(ctx_)) return use(*stock_);
  try {
    if (!prefer_cpu) return use(*stock_);
  } catch (dmlc::Error const&) {  // NOLINT(bugprone-empty-catch): the CPU's may take the call.
  }
  xgboost::Context const cpu = ctx_->MakeCPU();
  use(*std::unique_ptr<xgboost::Predictor>{Create("cpu_predictor", &cpu)});
}

void Predictor::PredictBatch(DMatrix* matrix, xgboost::PredictionCacheEntry* out,
                             GBTreeModel const& model, int tree_begin, int tree_end,
                             std::vector<float> const* weights) const {
  auto const on_device = [&](Device const& device) {
    Inference{ctx_, device, State().get(), model, tree_begin, tree_end, weights}.AddTo(
        matrix, &out->predictions);
  };
  auto const predict = [&](auto const& stock) {
    stock.PredictBatch(matrix, out, model, tree_begin, tree_end, weights);
  };
  // Given a GPU's context, the CPU's predictor would read categories from device memory and crash.
  Serve(ctx_, Operation::kPredict, on_device,
        [&] { for_gpu_ ? predict(*stock_) : WithStock(true, predict); });
}

bool Predictor::InplacePredict(std::shared_ptr<DMatrix> proxy, GBTreeModel const& model,
                               float missing, xgboost::PredictionCacheEntry* out, int tree_begin,
                               int tree_end) const {
  auto const state = State();
  bool known = true;
  ServeInPlace(
      ctx_, *proxy, model, missing, out,
      [&](Device const& on) {
        return Inference{ctx_, on, state.get(), model, tree_begin, tree_end};
      },
      [&] { known = stock_->InplacePredict(proxy, model, missing, out, tree_begin, tree_end); });
  return known;
}

void Predictor::PredictLeaf(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                            int tree_end) const {
  if (RequestedDevice(ctx_)) RefuseIfTooLarge(LeavesShape(*matrix, TreeEnd(model, tree_end)));
  auto const on_device = [&](Device const& device) {
    Inference{ctx_, device, State().get(), model, 0, tree_end}.Leaves(matrix, out);
  };
  Serve(ctx_, Operation::kLeaf, on_device, [&] {
    // In a partial block of rows, XGBoost's GPU code can take a missing value for a stale one.
    WithStock(true, [&](auto const& stock) { stock.PredictLeaf(matrix, out, model, tree_end); });
  });
}

void Predictor::Explain(DMatrix* matrix, Floats* out, GBTreeModel const& model, int tree_end,
                        bool interactions, char const* obstacle, Use const& stock) const {
  if (RequestedDevice(ctx_)) RefuseIfTooLarge(ExplanationShape(*matrix, model, interactions));
  auto const on_device = [&](Device const& device) {
    if (obstacle != nullptr) throw Unsupported{obstacle};
    Inference{ctx_, device, State().get(), model, 0, tree_end}.Explain(matrix, interactions, out);
  };
  // XGBoost's GPU explanations are wrong where a category is missing.
  Serve(ctx_, interactions ? Operation::kInteractions : Operation::kShap, on_device,
        [&] { WithStock(model.Cats()->HasCategorical(), stock); });
}

constexpr char const* kNoApproximation = "approx_contribs has no kernel";

void Predictor::PredictContribution(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                                    int tree_end, bool approximate, int condition,
                                    unsigned condition_feature) const {
  char const* obstacle = condition != 0 ? "conditional SHAP values have no kernel" : nullptr;
  Explain(matrix, out, model, tree_end, false, approximate ? kNoApproximation : obstacle,
          [&](auto const& stock) {
            stock.PredictContribution(matrix, out, model, tree_end, approximate, condition,
                                      condition_feature);
          });
}

void Predictor::PredictInteractionContributions(DMatrix* matrix, Floats* out,
                                                GBTreeModel const& model, int tree_end,
                                                bool approximate) const {
  Explain(matrix, out, model, tree_end, true, approximate ? kNoApproximation : nullptr,
          [&](auto const& stock) {
            stock.PredictInteractionContributions(matrix, out, model, tree_end, approximate);
          });
}

}  // namespace sapwood::plugin
