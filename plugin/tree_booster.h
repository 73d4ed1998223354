#pragma once

#include <memory>

#include "backends.h"
#include "gbm/gbtree.h"
#include "predictor.h"
#include "updater.h"

namespace sapwood::plugin {

inline constexpr char const* kUpdaterName = "grow_sapwood";

/// XGBoost's tree booster, changed so that a round's trees grow together, a failed round leaves no
/// trace, and host data is predicted in place whatever the device.
class TreeBooster : public xgboost::gbm::GBTree {
 public:
  using GBTree::GBTree;
  ~TreeBooster() override;
  TreeBooster(TreeBooster const&) = delete;
  TreeBooster& operator=(TreeBooster const&) = delete;

  void Configure(xgboost::Args const& args) override;
  void SaveConfig(xgboost::Json* out) const override;
  void SaveModel(xgboost::Json* out) const override;
  void LoadModel(xgboost::Json const& in) override;
  void DoBoost(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients,
               xgboost::PredictionCacheEntry* cache,
               xgboost::ObjFunction const* objective) override;
  void PredictBatch(xgboost::DMatrix* matrix, xgboost::PredictionCacheEntry* cache, bool training,
                    int layer_begin, int layer_end) override;
  void InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, float missing,
                      xgboost::PredictionCacheEntry* out, int layer_begin,
                      int layer_end) const override;

 private:
  void BoostOnDevice(Device const& device, xgboost::DMatrix* matrix,
                     xgboost::GradientContainer* gradients, xgboost::PredictionCacheEntry* cache);
  void TakeCategories(xgboost::DMatrix* matrix);
  void ForgetTrees();

  xgboost::GradientContainer gradients_;
};

}  // namespace sapwood::plugin
