#include "losses.h"

#include <charconv>
#include <map>
#include <string>
#include <string_view>

#include "xgboost/json.h"

namespace sapwood::plugin {
namespace {

std::optional<float> ParseFloat(std::string_view text) {
  float value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) return {};
  return value;
}

xgboost::Json ConfigOf(xgboost::ObjFunction const& objective) {
  xgboost::Json config{xgboost::Object{}};
  objective.SaveConfig(&config);
  return config;
}

struct KnownLoss {
  Loss::Kind kind;
  char const* section;
  char const* parameter;
};

}  // namespace

std::optional<Loss> LossOf(xgboost::ObjFunction const& objective, xgboost::MetaInfo const& info,
                           std::size_t outputs) {
  static auto const& known = *new std::map<std::string, KnownLoss>{
      {"reg:squarederror", {Loss::kSquared, "reg_loss_param", "scale_pos_weight"}},
      {"reg:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
      {"binary:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
      {"binary:logitraw", {Loss::kLogisticRaw, "reg_loss_param", "scale_pos_weight"}},
      {"reg:gamma", {Loss::kGamma, "reg_loss_param", "scale_pos_weight"}},
      {"count:poisson", {Loss::kPoisson, "poisson_regression_param", "max_delta_step"}},
      {"reg:tweedie", {Loss::kTweedie, "tweedie_regression_param", "tweedie_variance_power"}},
      {"multi:softmax", {Loss::kSoftmax, "softmax_multiclass_param", "num_class"}},
      {"multi:softprob", {Loss::kSoftmax, "softmax_multiclass_param", "num_class"}},
  };
  xgboost::Json const config = ConfigOf(objective);
  auto const found = known.find(xgboost::get<xgboost::String const>(config["name"]));
  if (found == known.end()) return {};
  KnownLoss const& loss = found->second;
  std::optional<float> const parameter =
      ParseFloat(xgboost::get<xgboost::String const>(config[loss.section][loss.parameter]));
  bool const by_class = loss.kind == Loss::kSoftmax;
  if (!parameter || (by_class && *parameter != static_cast<float>(outputs)) ||
      info.labels.Shape(0) != info.num_row_ ||
      info.labels.Size() != info.num_row_ * (by_class ? 1 : outputs) ||
      (!info.weights_.Empty() && info.weights_.Size() != info.num_row_)) {
    return {};
  }
  return Loss{loss.kind, *parameter};
}

std::optional<Link> LinkOf(xgboost::ObjFunction const& objective) {
  static auto const& known = *new std::map<std::string, Link>{
      {"reg:squarederror", Link::kIdentity},
      {"reg:squaredlogerror", Link::kIdentity},
      {"reg:pseudohubererror", Link::kIdentity},
      {"reg:absoluteerror", Link::kIdentity},
      {"binary:logitraw", Link::kIdentity},
      {"rank:ndcg", Link::kIdentity},
      {"rank:map", Link::kIdentity},
      {"rank:pairwise", Link::kIdentity},
      {"reg:logistic", Link::kSigmoid},
      {"binary:logistic", Link::kSigmoid},
      {"reg:gamma", Link::kExp},
      {"reg:tweedie", Link::kExp},
      {"count:poisson", Link::kExp},
      {"multi:softprob", Link::kSoftmax},
  };
  auto const found = known.find(xgboost::get<xgboost::String const>(ConfigOf(objective)["name"]));
  return found == known.end() ? std::nullopt : std::optional{found->second};
}

std::optional<Metric> MetricOf(xgboost::Metric const& metric, xgboost::MetaInfo const& info) {
  static auto const& known = *new std::map<std::string_view, Metric::Kind>{
      {"rmse", Metric::kRmse},
      {"mae", Metric::kMae},
      {"logloss", Metric::kLogLoss},
      {"error", Metric::kError},
      {"poisson-nloglik", Metric::kPoisson},
      {"gamma-nloglik", Metric::kGamma},
      {"gamma-deviance", Metric::kGammaDeviance},
      {"merror", Metric::kClassError},
      {"mlogloss", Metric::kClassLogLoss},
      {"auc", Metric::kAuc},
  };
  constexpr std::string_view kTweedie = "tweedie-nloglik@";
  std::string_view const name = metric.Name();
  if (!info.group_ptr_.empty()) return {};
  if (auto const found = known.find(name); found != known.end()) return Metric{found->second};
  if (name.substr(0, kTweedie.size()) != kTweedie) return {};
  std::optional<float> const power = ParseFloat(name.substr(kTweedie.size()));
  return power ? std::optional{Metric{Metric::kTweedie, *power}} : std::nullopt;
}

}  // namespace sapwood::plugin
