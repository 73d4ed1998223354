// Margins that stay on the device between rounds.
//
// They are kept beside XGBoost's prediction cache, not in it. That cache is left at whatever round
// it last held, which it knows, so nothing can read stale margins from it; `CopyTo` only spares it
// predicting the later trees again.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backends.h"
#include "gbm/gbtree_model.h"
#include "matrix_cache.h"
#include "predictor.h"
#include "sapwood/scores.h"

namespace sapwood::plugin {

struct ScoreState : MatrixDependent {
  void Release() override {
    scores.reset();
    matrix = nullptr;
  }

  xgboost::DMatrix const* matrix{nullptr};
  Device device;
  std::shared_ptr<Scores> scores;
  int rounds{-1};  ///< That the margins hold; negative while they hold nothing whole.
  std::int64_t info_version{-1};
};

/// One booster's, for each matrix that it trains on or evaluates.
class ResidentScores {
 public:
  /// With all of the model's rounds and the matrix's present labels. The model has no tree weights.
  std::shared_ptr<ScoreState> Current(xgboost::Context const* ctx, Device const& device,
                                      xgboost::DMatrix* matrix,
                                      xgboost::gbm::GBTreeModel const& model,
                                      Predictor const& predictor);

  /// Brings the cache forward, to no more than `rounds`, if the device is ahead of it.
  void CopyTo(xgboost::Context const* ctx, xgboost::DMatrix const& matrix, int rounds,
              std::size_t outputs, xgboost::PredictionCacheEntry* cache);

  void Clear();

 private:
  std::shared_ptr<ScoreState> Find(xgboost::DMatrix const& matrix);

  std::mutex mutex_;
  std::vector<std::shared_ptr<ScoreState>> states_;
};

}  // namespace sapwood::plugin
