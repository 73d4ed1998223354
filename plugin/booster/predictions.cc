#include "plugin/booster/predictions.h"

#include "plugin/data/tables.h"
#include "plugin/internals/device_request.h"
#include "plugin/model/host_output.h"
#include "plugin/model/trees.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

using xgboost::DMatrix;

namespace {

/// Before 3.4, XGBoost leaves this check out of all but plain predictions, and can crash.
void CheckColumns(DMatrix const& matrix, xgboost::gbm::GBTreeModel const& model) {
  CHECK_GE(ShapeOf(model).num_feature, matrix.Info().num_col_)
      << "Number of columns does not match number of features in booster.";
}

}  // namespace

void Predictions::FallBack(bool prefer_cpu, Stock const& stock) const {
  if (!ctx->IsCUDA() || !RequestedDevice(ctx)) return stock(ctx);
  try {
    if (!prefer_cpu) return stock(ctx);
  } catch (dmlc::Error const&) {  // NOLINT(bugprone-empty-catch): the CPU's may take the call.
  }
  xgboost::Context const cpu = ctx->MakeCPU();
  stock(&cpu);
}

void Predictions::Add(DMatrix* matrix, int tree_begin, int tree_end, Floats* out,
                      std::function<void()> const& stock) const {
  auto const on_device = [&](Device const& device) {
    Inference{ctx, device, state, model, tree_begin, tree_end, weights}.AddTo(matrix, out);
  };
  Serve(ctx, Operation::kPredict, on_device, stock);
}

void Predictions::InPlace(DMatrix const& proxy, float missing, int tree_begin, int tree_end,
                          Floats* out, std::function<void()> const& stock) const {
  auto const on_device = [&](Device const& device) {
    Inference{ctx, device, state, model, tree_begin, tree_end, weights}.Predict(
        DescribeProxy(ctx, device, proxy, model, missing), proxy.Info(), out);
  };
  Serve(ctx, Operation::kPredict, on_device, stock);
}

void Predictions::Leaves(DMatrix* matrix, int tree_end, Floats* out, Stock const& stock) const {
  if (RequestedDevice(ctx)) {
    CheckColumns(*matrix, model);
    RefuseIfTooLarge(LeavesShape(*matrix, TreeEnd(model, tree_end)));
  }
  auto const on_device = [&](Device const& device) {
    Inference{ctx, device, state, model, 0, tree_end, weights}.Leaves(matrix, out);
  };
  // In a partial block of rows, XGBoost's GPU code can take a missing value for a stale one.
  Serve(ctx, Operation::kLeaf, on_device, [&] { FallBack(true, stock); });
}

void Predictions::Explain(DMatrix* matrix, int tree_end, bool interactions, char const* obstacle,
                          Floats* out, Stock const& stock) const {
  if (RequestedDevice(ctx)) {
    CheckColumns(*matrix, model);
    RefuseIfTooLarge(ExplanationShape(*matrix, model, interactions));
  }
  auto const on_device = [&](Device const& device) {
    if (obstacle != nullptr) throw Unsupported{obstacle};
    Inference{ctx, device, state, model, 0, tree_end, weights}.Explain(matrix, interactions, out);
  };
  // XGBoost's GPU explanations are wrong where a category is missing.
  Serve(ctx, interactions ? Operation::kInteractions : Operation::kShap, on_device,
        [&] { FallBack(model.Cats()->HasCategorical(), stock); });
}

}  // namespace sapwood::plugin
