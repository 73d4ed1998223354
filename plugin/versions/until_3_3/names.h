// Up to 3.3, some objectives set leaves from the rows in them, and workers can split a table by
// column.
#pragma once

#include <vector>

#include "plugin/versions/until_3_4/names.h"
#include "xgboost/task.h"

namespace sapwood::plugin {

class UpdaterBase : public xgboost::TreeUpdater {
 public:
  using TreeUpdater::TreeUpdater;
  [[nodiscard]] bool HasNodePosition() const override { return true; }
};

class RefittingBooster : public xgboost::gbm::GBTree {
 public:
  using GBTree::GBTree;

 protected:
  void CheckGradients(xgboost::GradientContainer const& gradients, bool vector_leaves) const {
    CHECK(vector_leaves || !gradients.HasValueGrad())
        << "Reduced gradient must be used with vector leaf trees";
  }

  void RefitLeaves(xgboost::DMatrix const* matrix, Floats const& margins,
                   xgboost::ObjFunction const* objective, int group,
                   std::vector<xgboost::HostDeviceVector<int>> const& row_leaves,
                   xgboost::gbm::TreesOneGroup* trees) {
    UpdateTreeLeaf(matrix, margins, objective, group, row_leaves, trees);
  }
};

inline bool RefitsLeaves(xgboost::ObjInfo const& task) { return task.UpdateTreeLeaf(); }
/// Even a list of zeros changes how gains are worked out.
inline bool HasMonotone(xgboost::tree::TrainParam const& param) {
  return !param.monotone_constraints.empty();
}
inline bool IsSplitByColumn(xgboost::MetaInfo const& info) { return info.IsColumnSplit(); }

}  // namespace sapwood::plugin
