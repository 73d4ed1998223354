#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "backends.h"
#include "gbm/gbtree.h"
#include "predictor.h"
#include "resident_scores.h"
#include "shortcuts.h"
#include "updater.h"

namespace sapwood::plugin {

inline constexpr char const* kUpdaterName = "grow_sapwood";

/// A matrix's margins on the device, up to date, and a loss that the engine can take from them.
struct Fused {
  std::shared_ptr<ScoreState> state;
  Loss loss;
};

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

  /// Writes margins. Throws `Unsupported` rather than fall back.
  void PredictTable(Device const& device, Table const& table, xgboost::MetaInfo const& info,
                    Predictor::Floats* out, int layer_begin, int layer_end) const;
  /// The same, to device memory, and through the objective's link unless that is null.
  /// The caller must wait for this thread's stream.
  void PredictInto(Device const& device, Table const& table, xgboost::ObjFunction const* objective,
                   float* out, int layer_begin, int layer_end) const;

  /// Nothing if the engine lacks the objective, or the device the room, or if XGBoost would refuse.
  std::optional<Fused> Fuse(xgboost::DMatrix* matrix, xgboost::ObjFunction const& objective);

 private:
  /// With `fused`, there are no gradients and the cache is left alone.
  void BoostOnDevice(Device const& device, xgboost::DMatrix* matrix,
                     xgboost::GradientContainer* gradients, xgboost::PredictionCacheEntry* cache,
                     Fused const* fused);
  void BoostWithStock(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients,
                      xgboost::PredictionCacheEntry* cache, xgboost::ObjFunction const* objective);
  void FinishRound(BuiltInRound const& round, xgboost::DMatrix* matrix,
                   xgboost::PredictionCacheEntry* cache);
  void FillCache(xgboost::DMatrix* matrix, xgboost::PredictionCacheEntry* cache, bool training,
                 int layer_begin, int layer_end);
  /// Why the updaters cannot run on the device, or nothing.
  [[nodiscard]] std::string Obstacle() const;
  /// A margin is the plain sum of the trees so far, and will stay so.
  [[nodiscard]] bool Unweighted() const;
  [[nodiscard]] Predictor const& OwnPredictor() const;
  void TakeCategories(xgboost::DMatrix* matrix);
  void ForgetTrees();

  xgboost::GradientContainer gradients_;
  ResidentScores scores_;
  /// The objective's, once found, because asking takes as long as predicting a few rows.
  mutable std::atomic<std::optional<Link>> link_{std::nullopt};
};

}  // namespace sapwood::plugin
