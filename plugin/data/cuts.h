#pragma once

#include <cstdint>
#include <vector>

#include "common/hist_util.h"
#include "sapwood/bins.h"
#include "sapwood/sketch.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// At least what XGBoost's own sketch keeps, so that the cuts are as good.
int SummarySize(int max_bin, std::int64_t rows);

/// By XGBoost's own rule, with its errors for invalid categories.
xgboost::common::HistogramCuts ChooseCuts(Summary const& summary,
                                          std::vector<std::uint8_t> const& categorical, int max_bin,
                                          std::int64_t rows, int threads);

/// One for each column.
std::vector<std::uint8_t> CategoricalFlags(xgboost::MetaInfo const& info);

Cuts CopyCuts(xgboost::common::HistogramCuts const& cuts, xgboost::MetaInfo const& info);

}  // namespace sapwood::plugin
