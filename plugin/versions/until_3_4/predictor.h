#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plugin/booster/predictions.h"
#include "xgboost/predictor.h"

namespace sapwood::plugin {

#if defined(XGBOOST_USE_CUDA)
inline constexpr bool kCudaHost = true;
#else
inline constexpr bool kCudaHost = false;
#endif

/// What `sapwood_predictor` makes, and our booster has in place of each of XGBoost's. Each
/// version's subclass has that version's signatures.
class PredictorBase : public xgboost::Predictor {
 public:
  using GBTreeModel = xgboost::gbm::GBTreeModel;
  using Weights = std::vector<float> const*;

  /// It falls back on XGBoost's predictor for the GPU or the CPU. With no `state`, nobody would say
  /// when trees change, so each call reads them anew.
  PredictorBase(xgboost::Context const* ctx, bool for_gpu,
                std::shared_ptr<dispatch::BoosterState> state);

  void Configure(xgboost::Args const& args) override { stock_->Configure(args); }
  void InitOutPredictions(xgboost::MetaInfo const& info, Floats* out,
                          GBTreeModel const& model) const override {
    stock_->InitOutPredictions(info, out, model);
  }
  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model,
                   int tree_end) const override;

 protected:
  /// Makes the same call on one of XGBoost's predictors.
  template <typename Result>
  using Repeat = std::function<Result(xgboost::Predictor const&)>;

  void Add(xgboost::DMatrix* matrix, CacheEntry* out, GBTreeModel const& model, int tree_begin,
           int tree_end, Weights weights, Repeat<void> const& repeat) const;
  bool InPlace(xgboost::DMatrix const& proxy, GBTreeModel const& model, float missing,
               CacheEntry* out, int tree_begin, int tree_end, Weights weights,
               Repeat<bool> const& repeat) const;
  void Explain(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model, int tree_end,
               Weights weights, bool interactions, bool approximate, int condition,
               Repeat<void> const& repeat) const;

  std::shared_ptr<xgboost::Predictor> const stock_;

 private:
  [[nodiscard]] std::shared_ptr<dispatch::BoosterState> State() const;
  /// For this predictor's own context, or else for the CPU.
  std::shared_ptr<xgboost::Predictor> StockFor(xgboost::Context const* ctx) const;

  bool for_gpu_;
  std::shared_ptr<dispatch::BoosterState> state_;
};

}  // namespace sapwood::plugin
