#include "plugin/data/cuts.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "common/categorical.h"
#include "plugin/data/cut_rules.h"
#include "runtime/parallel.h"
#include "sapwood/error.h"

namespace sapwood::plugin {
namespace {

namespace common = xgboost::common;

std::vector<float> Categories(Span<float const> values) {
  if (std::any_of(values.begin(), values.end(), common::InvalidCat)) common::InvalidCategory();
  float const last = values.empty() ? 0 : values[values.size() - 1];
  common::CheckMaxCat(last, values.size());
  std::vector<float> categories(static_cast<std::size_t>(last) + 1);
  std::iota(categories.begin(), categories.end(), 0.0F);
  return categories;
}

}  // namespace

int SummarySize(int max_bin, std::int64_t rows) {
  constexpr std::size_t kLeastValuesPerBin = 8;
  std::size_t const size = std::max(kLeastValuesPerBin * max_bin, SketchBudget(max_bin, rows));
  return static_cast<int>(std::min<std::size_t>(size, std::numeric_limits<int>::max()));
}

common::HistogramCuts ChooseCuts(Summary const& summary,
                                 std::vector<std::uint8_t> const& categorical, int max_bin,
                                 std::int64_t rows, int threads) {
  std::size_t const budget = SketchBudget(max_bin, rows);
  std::vector<FeatureCuts> by_feature(categorical.size());
  auto const choose = [&](std::int64_t f) {
    std::int64_t const first = summary.offsets[f];
    Span<float const> const values{summary.values.data() + first,
                                   static_cast<std::size_t>(summary.offsets[f + 1] - first)};
    by_feature[f] = categorical[f] != 0
                        ? FeatureCuts{Categories(values)}
                        : NumericCuts(values, summary.weights.data() + first, max_bin, budget);
  };
  runtime::ParallelFor(static_cast<std::int64_t>(categorical.size()), 1, threads,
                       [&](std::int64_t begin, std::int64_t end) {
                         for (std::int64_t f = begin; f < end; ++f) choose(f);
                       });
  common::HistogramCuts cuts = StartCuts(by_feature);
  std::vector<float>& values = cuts.cut_values_.HostVector();
  float last_category = -1;
  for (std::size_t f = 0; f < categorical.size(); ++f) {
    values.insert(values.end(), by_feature[f].values.begin(), by_feature[f].values.end());
    if (values.size() >> 31 != 0) throw Unsupported{"the table would have more than 2^31 bins"};
    cuts.cut_ptrs_.HostVector()[f + 1] = static_cast<std::uint32_t>(values.size());
    if (categorical[f] != 0) last_category = std::max(last_category, values.back());
  }
  cuts.SetCategorical(last_category >= 0, last_category);
  return cuts;
}

std::vector<std::uint8_t> CategoricalFlags(xgboost::MetaInfo const& info) {
  auto const types = info.feature_types.ConstHostSpan();
  if (!types.empty())
    CHECK_EQ(types.size(), info.num_col_) << "There must be one type per feature.";
  std::vector<std::uint8_t> flags(info.num_col_);
  for (xgboost::bst_feature_t f = 0; f < info.num_col_; ++f) {
    flags[f] = common::IsCat(types, f) ? 1 : 0;
  }
  return flags;
}

Cuts CopyCuts(common::HistogramCuts const& cuts, xgboost::MetaInfo const& info) {
  if (cuts.Ptrs().size() != info.num_col_ + 1 || info.num_col_ == 0) {
    throw Unsupported{"the matrix has no cuts for its columns"};
  }
  return {cuts.Ptrs(), cuts.Values(), CategoricalFlags(info), FloorsOf(cuts)};
}

}  // namespace sapwood::plugin
