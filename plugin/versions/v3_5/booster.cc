#include "plugin/versions/v3_5/booster.h"

#include <algorithm>
#include <utility>

#include "plugin/internals/learner_parts.h"

namespace sapwood::plugin {

namespace kernels = xgboost::predictor;
using xgboost::DMatrix;
using xgboost::common::DispatchKernel;

Configured Booster::Configure(xgboost::Args const& args) {
  Configured used = GBTree::Configure(args);
  AfterConfigure();
  return used;
}

bool Booster::FitIntercept(xgboost::Learner* learner, Matrix const& matrix) {
  // It is the learner's own, which XGBoost gives its booster as a constant.
  auto& shape = const_cast<ModelShape&>(ShapeOf(model_));
  if (shape.Initialized()) return true;
  auto const forget = [&shape, task = shape.task] { (shape = {}).task = task; };
  try {
    Floats nothing;
    learner->Predict(matrix, true, &nothing, 0, kHold, true);  // This gives the model its shape.
    if (!shape.boost_from_average) return true;
    if (auto scores = EstimateIntercept(*learner, *matrix)) {
      std::vector<float> values = scores->Data()->ConstHostVector();
      LearnerParts::Objective(*learner)->ProbToMargin(&*scores);
      shape.SetBaseScore(ctx_, std::move(values), std::move(*scores));
      return true;
    }
  } catch (...) {
    forget();
    throw;
  }
  forget();
  return false;
}

void Booster::DoBoost(Matrix matrix, xgboost::GradientContainer* gradients,
                      xgboost::ObjFunction const* objective) {
  boosted_ = matrix;
  Boost(matrix.get(), gradients, prediction_cache_.Cache(matrix, ctx_->Device()).get(), objective);
}

void Booster::BoostWithStock(DMatrix* /*matrix*/, xgboost::GradientContainer* gradients,
                             CacheEntry* /*entry*/, xgboost::ObjFunction const* objective) {
  GBTree::DoBoost(boosted_.lock(), gradients, objective);
}

void Booster::AddRounds(DMatrix* matrix, CacheEntry* entry, bool training, int begin, int end) {
  std::vector<float> const dropped = DropTrees(training);
  if (end == 0) end = BoostedRounds();
  bool const lasts =
      begin == 0 && model_.TreeWeights() == nullptr && matrix->Info().base_margin_.Empty();
  auto const held = static_cast<int>(std::exchange(entry->version, 0));
  if (lasts && held > 0 && held <= end) {
    begin = held;
  } else {
    kernels::InitOutPredictions(ctx_, matrix->Info(), &entry->predictions, model_);
  }
  auto const trees = TreesOf(model_, begin, end);
  auto const* const weights = dropped.empty() ? nullptr : &dropped;
  if (trees.first < trees.second) {
    Predictions calls = Calls();
    if (weights != nullptr) calls.weights = weights;
    calls.Add(matrix, trees.first, trees.second, &entry->predictions, [&] {
      DispatchKernel<kernels::PredictBatchKernel>(ctx_, matrix, &entry->predictions, model_,
                                                  trees.first, trees.second, weights);
    });
  }
  if (lasts) entry->version = end;
}

Booster::Extents Booster::PredictBatch(Matrix matrix, Floats* out, bool training, int begin,
                                       int end) {
  auto const entry = prediction_cache_.Cache(matrix, ctx_->Device());
  Fill(matrix.get(), entry.get(), training, begin, end);
  if (end == kHold) return {0};
  out->SetDevice(ctx_->Device());
  out->Resize(entry->predictions.Size());
  out->Copy(entry->predictions);
  return {matrix->Info().num_row_, Outputs()};
}

Booster::Extents Booster::InplacePredict(Matrix proxy, float missing, Floats* out, int begin,
                                         int end) const {
  auto const [tree_begin, tree_end] = TreesOf(model_, begin, end);
  Calls().InPlace(*proxy, missing, tree_begin, tree_end, out,
                  [&] { GBTree::InplacePredict(proxy, missing, out, begin, end); });
  return {proxy->Info().num_row_, Outputs()};
}

Booster::Extents Booster::PredictLeaf(DMatrix* matrix, Floats* out, int begin, int end,
                                      bool strict) {
  int const trees = TreesOf(model_, begin, end).second;
  auto const has_vectors = [](auto const& tree) { return tree->IsMultiTarget(); };
  if (begin != 0 ||
      (strict && std::any_of(model_.trees.begin(), model_.trees.begin() + trees, has_vectors))) {
    return GBTree::PredictLeaf(matrix, out, begin, end, strict);  // It refuses.
  }
  Calls().Leaves(matrix, trees, out, [&](auto const* ctx) {
    DispatchKernel<kernels::PredictLeafKernel>(ctx, matrix, out, model_, trees);
  });
  std::size_t const rounds = end == 0 ? BoostedRounds() : end;
  std::size_t const forest =
      rounds == 0 ? model_.param.num_parallel_tree : trees / (rounds * Outputs());
  return kernels::LeafPredictionShape(matrix->Info().num_row_, trees, rounds, Outputs(), forest,
                                      strict);
}

Booster::Extents Booster::PredictContribution(DMatrix* matrix, Floats* out, int begin, int end,
                                              bool approximate) {
  int const trees = TreesOf(model_, begin, end).second;
  if (begin != 0)
    return GBTree::PredictContribution(matrix, out, begin, end, approximate);  // It refuses.
  auto const* const weights = model_.TreeWeights();
  Calls().Explain(matrix, trees, false, approximate ? kNoApproximation : nullptr, out,
                  [&](auto const* ctx) {
                    if (approximate) {
                      DispatchKernel<kernels::PredictApproxContributionKernel>(
                          ctx, matrix, out, model_, trees, weights);
                    } else {
                      DispatchKernel<kernels::PredictContributionKernel>(ctx, matrix, out, model_,
                                                                         trees, weights);
                    }
                  });
  return kernels::ContributionPredictionShape(matrix->Info().num_row_, ShapeOf(model_).num_feature,
                                              Outputs(), false);
}

Booster::Extents Booster::PredictInteractionContributions(DMatrix* matrix, Floats* out, int begin,
                                                          int end, bool approximate) {
  int const trees = TreesOf(model_, begin, end).second;
  if (begin != 0 || approximate) {
    return GBTree::PredictInteractionContributions(matrix, out, begin, end,
                                                   approximate);  // It refuses.
  }
  Calls().Explain(matrix, trees, true, nullptr, out, [&](auto const* ctx) {
    DispatchKernel<kernels::PredictInteractionContributionsKernel>(ctx, matrix, out, model_, trees,
                                                                   model_.TreeWeights(), false);
  });
  return kernels::ContributionPredictionShape(matrix->Info().num_row_, ShapeOf(model_).num_feature,
                                              Outputs(), true);
}

}  // namespace sapwood::plugin
