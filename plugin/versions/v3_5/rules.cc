// What XGBoost 3.5 means by the names of its objectives and metrics, and how it judges splits.
#include "plugin/model/rules.h"

#include <limits>

namespace sapwood::plugin {
namespace {

SplitConventions Splits() {
  SplitConventions splits;
  splits.least_gain = 0;
  splits.least_relative_gain = std::numeric_limits<double>::epsilon();
  splits.gains_in_doubles = true;
  splits.distinct_weights = true;
  splits.middle_from_difference = true;
  splits.categories_by_ratio = true;
  return splits;
}

}  // namespace

Rules const& HostRules() {
  static auto const& rules = *new Rules{
      {
          {"reg:squarederror", {Loss::kSquared}},
          {"reg:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
          {"binary:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
          {"binary:logitraw", {Loss::kLogisticRaw, "reg_loss_param", "scale_pos_weight"}},
          {"reg:gamma", {Loss::kGammaBlended}},
          {"count:poisson", {Loss::kPoissonBlended}},
          {"reg:tweedie",
           {Loss::kTweedieBlended, "tweedie_regression_param", "tweedie_variance_power"}},
          {"multi:softmax", {Loss::kSoftmaxAbsResidual, "softmax_multiclass_param", "num_class"}},
          {"multi:softprob", {Loss::kSoftmaxAbsResidual, "softmax_multiclass_param", "num_class"}},
      },
      {
          {"rmse", Metric::kRmse},
          {"mae", Metric::kMae},
          {"logloss", Metric::kLogLoss},
          {"error", Metric::kError},
          {"poisson-nloglik", Metric::kPoissonInDoubles},
          {"gamma-nloglik", Metric::kGamma},
          {"gamma-deviance", Metric::kGammaDeviance},
          {"tweedie-nloglik@", Metric::kTweedieOrPoisson},
          {"merror", Metric::kClassError},
          {"mlogloss", Metric::kClassLogLoss},
          {"auc", Metric::kAuc},
      },
      Splits(),
  };
  return rules;
}

}  // namespace sapwood::plugin
