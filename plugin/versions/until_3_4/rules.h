// What XGBoost 3.2 to 3.4 mean by the names of their objectives and metrics.
#pragma once

#include "plugin/model/rules.h"

namespace sapwood::plugin {

inline Rules RulesWith(SplitConventions splits, VectorRules vector_leaves) {
  return {
      {
          {"reg:squarederror", {Loss::kSquared, "reg_loss_param", "scale_pos_weight"}},
          {"reg:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
          {"binary:logistic", {Loss::kLogistic, "reg_loss_param", "scale_pos_weight"}},
          {"binary:logitraw", {Loss::kLogisticRaw, "reg_loss_param", "scale_pos_weight"}},
          {"reg:gamma", {Loss::kGamma, "reg_loss_param", "scale_pos_weight"}},
          {"count:poisson", {Loss::kPoisson, "poisson_regression_param", "max_delta_step"}},
          {"reg:tweedie", {Loss::kTweedie, "tweedie_regression_param", "tweedie_variance_power"}},
          {"multi:softmax", {Loss::kSoftmaxTwiceVariance, "softmax_multiclass_param", "num_class"}},
          {"multi:softprob",
           {Loss::kSoftmaxTwiceVariance, "softmax_multiclass_param", "num_class"}},
      },
      {
          {"rmse", Metric::kRmse},
          {"mae", Metric::kMae},
          {"logloss", Metric::kLogLoss},
          {"error", Metric::kError},
          {"poisson-nloglik", Metric::kPoisson},
          {"gamma-nloglik", Metric::kGamma},
          {"gamma-deviance", Metric::kGammaDeviance},
          {"tweedie-nloglik@", Metric::kTweedie},
          {"merror", Metric::kClassError},
          {"mlogloss", Metric::kClassLogLoss},
          {"auc", Metric::kAuc},
      },
      splits,
      vector_leaves,
  };
}

}  // namespace sapwood::plugin
