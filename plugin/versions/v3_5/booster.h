#pragma once

#include <memory>
#include <vector>

#include "plugin/booster/tree_booster.h"

namespace sapwood::plugin {

/// What `gbtree` makes. XGBoost 3.5 has no predictors, so every prediction is one of its methods.
class Booster final : public TreeBooster {
 public:
  using Matrix = std::shared_ptr<xgboost::DMatrix>;
  using Extents = std::vector<bst_ulong>;
  using TreeBooster::TreeBooster;

  Configured Configure(xgboost::Args const& args) override;
  void DoBoost(Matrix matrix, xgboost::GradientContainer* gradients,
               xgboost::ObjFunction const* objective) override;
  Extents PredictBatch(Matrix matrix, Floats* out, bool training, int begin, int end) override;
  Extents InplacePredict(Matrix proxy, float missing, Floats* out, int begin,
                         int end) const override;
  Extents PredictLeaf(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                      bool strict) override;
  Extents PredictContribution(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                              bool approximate) override;
  Extents PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                                          bool approximate) override;

 private:
  bool FitIntercept(xgboost::Learner* learner, Matrix const& matrix) override;
  void BoostWithStock(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients,
                      CacheEntry* entry, xgboost::ObjFunction const* objective) override;
  void AddRounds(xgboost::DMatrix* matrix, CacheEntry* entry, bool training, int begin,
                 int end) override;

  std::weak_ptr<xgboost::DMatrix> boosted_;  ///< In the round that is under way.
};

}  // namespace sapwood::plugin
