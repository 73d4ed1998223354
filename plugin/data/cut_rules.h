// How XGBoost chooses and keeps the cuts of numeric features. Each version's folder defines these.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/hist_util.h"
#include "sapwood/span.h"
#include "xgboost/c_api.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// How many of a feature's values XGBoost's own sketch keeps.
std::size_t SketchBudget(int max_bin, std::int64_t rows);

struct FeatureCuts {
  std::vector<float> values;
  float floor{0};  ///< Where the first bin starts, in a version that keeps that.
};
FeatureCuts NumericCuts(Span<float const> values, double const* weights, int max_bin,
                        std::size_t budget);

/// With no values yet, and room for the offsets of these features.
xgboost::common::HistogramCuts StartCuts(std::vector<FeatureCuts> const& features);
/// As in `Cuts`.
std::vector<float> FloorsOf(xgboost::common::HistogramCuts const& cuts);
/// A value that falls in a numeric feature's bin, counted from the table's first.
float ValueIn(xgboost::common::HistogramCuts const& cuts, xgboost::bst_feature_t feature, int bin);

/// XGBoost's own `QuantileDMatrix` with the cuts of `reference`. NaN is missing.
std::unique_ptr<xgboost::DMatrix> MakeQuantileMatrix(void* iterator, void* proxy,
                                                     std::shared_ptr<xgboost::DMatrix> reference,
                                                     DataIterResetCallback* reset,
                                                     XGDMatrixCallbackNext* next, int threads,
                                                     int max_bin);

/// The entries of an exact summary of rising values.
template <typename Entry>
std::vector<Entry> ExactSummary(Span<float const> values, double const* weights) {
  std::vector<Entry> entries;
  entries.reserve(values.size());
  double below = 0;
  for (std::size_t i = 0; i < values.size(); below += weights[i++]) {
    entries.emplace_back(static_cast<float>(below), static_cast<float>(below + weights[i]),
                         static_cast<float>(weights[i]), values[i]);
  }
  return entries;
}

}  // namespace sapwood::plugin
