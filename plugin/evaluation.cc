#include "evaluation.h"

#include <exception>
#include <iomanip>
#include <limits>
#include <sstream>
#include <vector>

#include "collective.h"
#include "learner_parts.h"
#include "losses.h"
#include "tree_booster.h"

namespace sapwood::plugin {

std::optional<std::string> EvaluateOnDevice(xgboost::Learner const& learner,
                                            xgboost::DMatrix* matrix, std::string const& name) try {
  auto* booster = dynamic_cast<TreeBooster*>(LearnerParts::Booster(learner));
  auto const& wanted = LearnerParts::Metrics(learner);
  if (booster == nullptr || wanted.empty() || Workers() != 0) return {};
  std::vector<Metric> metrics;
  for (auto const& metric : wanted) {
    std::optional<Metric> const known = MetricOf(*metric, matrix->Info());
    if (!known) return {};
    metrics.push_back(*known);
  }
  std::optional<Fused> const fused = booster->Fuse(matrix, *LearnerParts::Objective(learner));
  if (!fused) return {};
  std::ostringstream text;
  text << std::fixed << std::setprecision(std::numeric_limits<double>::max_digits10);
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    std::optional<double> const value = fused->state->scores->Measure(fused->loss, metrics[i]);
    if (!value) return {};
    text << '\t' << name << '-' << wanted[i]->Name() << ':' << *value;
  }
  Count(Operation::kMetric, fused->state->device.backend);
  return text.str();
} catch (std::exception const&) {
  return {};  // XGBoost's own path meets the same trouble, and names it.
}

}  // namespace sapwood::plugin
