#include "plugin/python/evaluation.h"

#include <iomanip>
#include <limits>
#include <optional>
#include <sstream>
#include <vector>

#include "plugin/booster/adoption.h"
#include "plugin/booster/collective.h"
#include "plugin/booster/serving.h"
#include "plugin/internals/device_request.h"
#include "plugin/internals/learner_parts.h"
#include "plugin/model/losses.h"

namespace sapwood::plugin {
namespace {

/// Nothing if XGBoost should work it out, which includes whatever it would refuse or warn about.
std::optional<std::string> EvaluateOnDevice(xgboost::Learner* learner,
                                            std::shared_ptr<xgboost::DMatrix> const& matrix,
                                            std::string const& name) {
  TreeBooster* const booster = OwnBooster(learner);
  auto const& wanted = LearnerParts::Metrics(*learner);
  if (booster == nullptr || wanted.empty() || Workers() != 0) return {};
  std::vector<Metric> metrics;
  for (auto const& metric : wanted) {
    std::optional<Metric> const known = MetricOf(*metric, matrix->Info());
    if (!known) return {};
    metrics.push_back(*known);
  }
  std::optional<Loss> const loss = booster->LossFor(*matrix, *LearnerParts::Objective(*learner));
  auto const held = loss ? booster->MarginsFor(learner, matrix) : nullptr;
  std::optional<std::string> line;
  auto const measure = [&](Device const& device) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(std::numeric_limits<double>::max_digits10);
    for (std::size_t i = 0; i < metrics.size(); ++i) {
      std::optional<double> const value = held->scores->Measure(*loss, metrics[i]);
      if (!value) return;
      text << '\t' << name << '-' << wanted[i]->Name() << ':' << *value;
    }
    line = text.str();
    Count(Operation::kMetric, device.backend);
  };
  if (held != nullptr) Attempt(learner->Ctx(), measure);
  return line;
}

}  // namespace

std::string Evaluate(xgboost::Learner* learner, std::shared_ptr<xgboost::DMatrix> const& matrix,
                     std::string const& name) {
  if (auto line = EvaluateOnDevice(learner, matrix, name)) return *line;
  std::string const line = learner->EvalOneIter(0, {matrix}, {name});
  if (RequestedDevice(learner->Ctx())) Count(Operation::kMetric, dispatch::kByXGBoost);
  return line.substr(line.find(']') + 1);
}

}  // namespace sapwood::plugin
