// From 3.4 on, a model holds its trees' weights, and leaves come from gradients alone.
#pragma once

#include <vector>

#include "gbm/gbtree.h"
#include "plugin/versions/since_3_3/names.h"
#include "xgboost/task.h"

namespace sapwood::plugin {

using UpdaterBase = xgboost::TreeUpdater;

class BoosterBase : public xgboost::gbm::GBTree {
 public:
  using GBTree::GBTree;

 protected:
  /// Null if all are 1.
  [[nodiscard]] std::vector<float> const* Weights() const { return model_.TreeWeights(); }
  [[nodiscard]] bool DropsTrees() const { return dparam_.HasDropout(); }

  void CheckGradients(xgboost::GradientContainer const& gradients, bool vector_leaves) const {
    if (!gradients.HasValueGrad()) return;
    CHECK(vector_leaves) << "Reduced gradient must be used with vector leaf trees";
    CHECK(!tree_param_.HasMonotone())
        << "Monotonic constraints are not supported with reduced gradients.";
  }

  template <typename... Unused>
  void RefitLeaves(Unused const&... /*unused*/) {}
};

/// Whether the objective sets each leaf anew, from the rows in it.
inline bool RefitsLeaves(xgboost::ObjInfo const& /*task*/) { return false; }
inline bool HasMonotone(xgboost::tree::TrainParam const& param) { return param.HasMonotone(); }
inline bool IsSplitByColumn(xgboost::MetaInfo const& /*info*/) { return false; }

}  // namespace sapwood::plugin
