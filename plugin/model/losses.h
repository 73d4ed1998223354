// Which of XGBoost's objectives and metrics the engine has.
#pragma once

#include <optional>

#include "sapwood/scores.h"
#include "xgboost/data.h"
#include "xgboost/metric.h"
#include "xgboost/objective.h"

namespace sapwood::plugin {

/// Nothing, too, if the labels or weights have a shape that XGBoost would refuse.
std::optional<Loss> LossOf(xgboost::ObjFunction const& objective, xgboost::MetaInfo const& info,
                           std::size_t outputs);

std::optional<Link> LinkOf(xgboost::ObjFunction const& objective);

std::optional<Metric> MetricOf(xgboost::Metric const& metric, xgboost::MetaInfo const& info);

}  // namespace sapwood::plugin
