#include "plugin/data/cut_rules.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/quantile.h"
#include "data/iterative_dmatrix.h"

namespace sapwood::plugin {

using xgboost::common::HistogramCuts;

std::size_t SketchBudget(int max_bin, std::int64_t rows) {
  return xgboost::common::SketchSummaryBudget(max_bin, rows);
}

FeatureCuts NumericCuts(Span<float const> values, double const* weights, int max_bin,
                        std::size_t budget) {
  using Summary = xgboost::common::WQSummary<>;
  auto entries = ExactSummary<Summary::Entry>(values, weights);
  Summary summary{{entries.data(), entries.size()}, entries.size()};
  // All that XGBoost does to a short column is this, so those get its very cuts.
  if (entries.size() <= 2 * budget && budget <= 4 * static_cast<std::size_t>(max_bin))
    summary.SetPrune(budget);
  return {summary.QueryCutValues(std::min<std::size_t>(summary.Size(), max_bin))};
}

HistogramCuts StartCuts(std::vector<FeatureCuts> const& features) {
  return HistogramCuts{static_cast<xgboost::bst_feature_t>(features.size())};
}

std::vector<float> FloorsOf(HistogramCuts const& /*cuts*/) { return {}; }

float ValueIn(HistogramCuts const& cuts, xgboost::bst_feature_t feature, int bin) {
  return HistogramCuts::NumericBinValue(cuts.Ptrs(), cuts.Values(), feature, bin);
}

std::unique_ptr<xgboost::DMatrix> MakeQuantileMatrix(void* iterator, void* proxy,
                                                     std::shared_ptr<xgboost::DMatrix> reference,
                                                     DataIterResetCallback* reset,
                                                     XGDMatrixCallbackNext* next, int threads,
                                                     int max_bin) {
  return std::make_unique<xgboost::data::IterativeDMatrix>(
      iterator, proxy, std::move(reference), reset, next, std::numeric_limits<float>::quiet_NaN(),
      threads, max_bin);
}

}  // namespace sapwood::plugin
