#include "plugin/python/evaluation.h"

#include <algorithm>
#include <iomanip>
#include <limits>
#include <optional>
#include <sstream>
#include <string_view>
#include <vector>

#include "plugin/booster/adoption.h"
#include "plugin/booster/collective.h"
#include "plugin/booster/serving.h"
#include "plugin/internals/device_request.h"
#include "plugin/internals/learner_parts.h"
#include "plugin/model/losses.h"
#include "plugin/model/margins.h"

namespace sapwood::plugin {
namespace {

using Matrix = std::shared_ptr<xgboost::DMatrix>;

/// XGBoost's GPU code for the AUC by query adds unset memory for a query that has no pair of rows.
bool IsWrongOnGpus(xgboost::Metric const& metric, xgboost::MetaInfo const& info) {
  auto const& starts = info.group_ptr_;
  auto const has_no_pair = [](auto start, auto end) { return end - start < 2; };
  return std::string_view{metric.Name()} == "auc" && info.num_row_ > 0 &&
         std::adjacent_find(starts.begin(), starts.end(), has_no_pair) != starts.end();
}

double StockValue(xgboost::Context const* ctx, xgboost::Metric* metric, Floats const& predictions,
                  Matrix const& matrix) {
  if (!IsWrongOnGpus(*metric, matrix->Info())) return metric->Evaluate(predictions, matrix);
  xgboost::Context const cpu = ctx->MakeCPU();
  std::unique_ptr<xgboost::Metric> const on_cpu{xgboost::Metric::Create(metric->Name(), &cpu)};
  return on_cpu->Evaluate(predictions, matrix);
}

/// One metric's part of the line.
std::string Entry(std::string const& name, xgboost::Metric const& metric, double value) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(std::numeric_limits<double>::max_digits10);
  text << '\t' << name << '-' << metric.Name() << ':' << value;
  return text.str();
}

/// The metrics of one matrix whose margins are held on the device.
class Evaluation {
 public:
  Evaluation(xgboost::Learner* learner, Matrix const& matrix, Loss const& loss,
             dispatch::HeldMargins const& held)
      : learner_{learner}, matrix_{matrix}, loss_{loss}, held_{held} {}

  /// Nothing if XGBoost should work it out, which includes whatever it would refuse or warn about.
  [[nodiscard]] std::optional<double> OnDevice(xgboost::Metric const& metric) const {
    std::optional<Metric> const known = MetricOf(metric, matrix_->Info());
    std::optional<double> value;
    auto const measure = [&](Device const&) { value = held_.scores->Measure(loss_, *known); };
    if (known) Attempt(learner_->Ctx(), measure);
    return value;
  }

  /// From a copy of the margins, which on a CUDA host stays on the device. Nothing if there is no
  /// room for it.
  std::optional<double> ByXGBoost(xgboost::Metric* metric) {
    xgboost::Context const* const ctx = learner_->Ctx();
    std::size_t const rows = matrix_->Info().num_row_;
    auto const copy = [&](Device const& device) {
      if (device.shares_cuda) predictions_.SetDevice(ctx->Device());
      predictions_.Resize(rows * learner_->Groups());
      held_.scores->Read(ToMargins(ctx, device, &predictions_), ctx->Threads());
    };
    if (predictions_.Empty()) {
      if (!Attempt(ctx, copy)) return {};
      predictions_.SetDevice(ctx->Device());
      ApplyMetricsLink(LearnerParts::Objective(*learner_), rows, &predictions_);
    }
    return StockValue(ctx, metric, predictions_, matrix_);
  }

 private:
  xgboost::Learner* learner_;
  Matrix const& matrix_;
  Loss const& loss_;
  dispatch::HeldMargins const& held_;
  Floats predictions_;
};

/// Nothing if the margins cannot be held, with the reason in `why`.
std::optional<std::string> EvaluateHeld(xgboost::Learner* learner, TreeBooster* booster,
                                        Matrix const& matrix, std::string const& name,
                                        std::string* why) {
  dispatch::Call own_call{Operation::kMetric};
  std::optional<Loss> const loss =
      booster->LossFor(*matrix, *LearnerParts::Objective(*learner), why);
  if (!loss) return {};
  *why = "the margins could not be kept on the device";
  auto const held = booster->MarginsFor(learner, matrix);
  if (held == nullptr) return {};

  Evaluation evaluation{learner, matrix, *loss, *held};
  auto const& metrics = LearnerParts::Metrics(*learner);
  std::vector<std::optional<double>> values;
  for (auto const& metric : metrics) {
    values.push_back(evaluation.OnDevice(*metric));
    if (values.back()) own_call.Ran(held->device.backend);
  }
  dispatch::Call stock_call{Operation::kMetric};
  std::string line;
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    if (!values[i]) {
      values[i] = evaluation.ByXGBoost(metrics[i].get());
      if (!values[i]) return {};
      stock_call.Ran(dispatch::kByXGBoost,
                     std::string{metrics[i]->Name()} + " has no kernel for this data");
    }
    line += Entry(name, *metrics[i], *values[i]);
  }
  return line;
}

/// XGBoost's own call, taken in steps only if it would get a metric wrong.
std::string EvaluateByXGBoost(xgboost::Learner* learner, Matrix const& matrix,
                              std::string const& name) {
  auto const& metrics = LearnerParts::Metrics(*learner);
  auto const is_wrong = [&](auto const& metric) { return IsWrongOnGpus(*metric, matrix->Info()); };
  if (!RequestedDevice(learner->Ctx()) || std::none_of(metrics.begin(), metrics.end(), is_wrong)) {
    std::string const line = learner->EvalOneIter(0, {matrix}, {name});
    return line.substr(line.find(']') + 1);
  }
  Floats predictions;
  learner->Predict(matrix, true, &predictions, 0, 0);
  ApplyMetricsLink(LearnerParts::Objective(*learner), matrix->Info().num_row_, &predictions);
  std::string line;
  for (auto const& metric : metrics) {
    line += Entry(name, *metric, StockValue(learner->Ctx(), metric.get(), predictions, matrix));
  }
  return line;
}

}  // namespace

std::string Evaluate(xgboost::Learner* learner, Matrix const& matrix, std::string const& name) {
  TreeBooster* const booster = OwnBooster(learner);
  bool const has_metrics = !LearnerParts::Metrics(*learner).empty();
  std::string why = Workers() != 0 ? "it sums over all workers" : "the booster is XGBoost's";
  if (booster != nullptr && has_metrics && Workers() == 0) {
    if (auto line = EvaluateHeld(learner, booster, matrix, name, &why)) return *line;
  }
  dispatch::Call call{Operation::kMetric};
  std::string line = EvaluateByXGBoost(learner, matrix, name);
  if (has_metrics && RequestedDevice(learner->Ctx())) call.Ran(dispatch::kByXGBoost, why);
  return line;
}

}  // namespace sapwood::plugin
