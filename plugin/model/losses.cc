#include "plugin/model/losses.h"

#include <charconv>
#include <map>
#include <string>
#include <string_view>

#include "plugin/model/rules.h"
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

}  // namespace

std::optional<Loss> LossOf(xgboost::ObjFunction const& objective, xgboost::MetaInfo const& info,
                           std::size_t outputs) {
  auto const& known = HostRules().losses;
  xgboost::Json const config = ConfigOf(objective);
  auto const found = known.find(xgboost::get<xgboost::String const>(config["name"]));
  if (found == known.end()) return {};
  Rules::KnownLoss const& loss = found->second;
  std::optional<float> const parameter =
      loss.section == nullptr
          ? Loss{}.parameter
          : ParseFloat(xgboost::get<xgboost::String const>(config[loss.section][loss.parameter]));
  bool const by_class = Loss{loss.kind}.IsSoftmax();
  if (!parameter || (by_class && *parameter != static_cast<float>(outputs)) ||
      info.labels.Shape(0) != info.num_row_ ||
      info.labels.Size() != info.num_row_ * (by_class ? 1 : outputs) ||
      (!info.weights_.Empty() && info.weights_.Size() != info.num_row_)) {
    return {};
  }
  return Loss{loss.kind, *parameter};
}

std::optional<Link> LinkOf(xgboost::ObjFunction const& objective) {
  // Only where the engine's link gives the bits of the objective's own GPU code.
  static auto const& known = *new std::map<std::string_view, Link>{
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
  auto const& known = HostRules().metrics;
  std::string_view const name = metric.Name();
  if (!info.group_ptr_.empty()) return {};
  std::size_t const at = name.find('@');
  bool const plain = at == std::string_view::npos;
  auto const found = known.find(plain ? name : name.substr(0, at + 1));
  if (found == known.end()) return {};
  if (plain) return Metric{found->second};
  std::optional<float> const parameter = ParseFloat(name.substr(at + 1));
  return parameter ? std::optional{Metric{found->second, *parameter}} : std::nullopt;
}

}  // namespace sapwood::plugin
