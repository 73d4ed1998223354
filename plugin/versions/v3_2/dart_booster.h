#pragma once

#include <memory>
#include <string>
#include <utility>

#include "plugin/booster/updater.h"
#include "plugin/booster/wrapped_booster.h"
#include "plugin/internals/device_request.h"
#include "plugin/internals/learner_parts.h"
#include "plugin/internals/until_3_4/booster_parts.h"
#include "plugin/model/trees.h"
#include "plugin/versions/v3_2/predictor.h"

namespace sapwood::plugin {

/// XGBoost 3.2's DART is a class that no header shows. So it trains as it is, on our updater and
/// predictors, which it calls for one tree at a time. Other predictions take all trees at once.
class DartBooster final : public WrappedBooster {
 public:
  DartBooster(xgboost::Context const* ctx, xgboost::GradientBooster* stock)
      : WrappedBooster{ctx, stock}, weights_{FindWeights()} {
    WorkingParts::CpuPredictor(Dart()) = std::make_unique<Predictor>(ctx, false, state_);
    if (kCudaHost)
      WorkingParts::GpuPredictor(Dart()) = std::make_unique<Predictor>(ctx, true, state_);
  }

  void Configure(xgboost::Args const& args) override {
    stock_->Configure(args);
    if (Dart().GetTrainParam().process_type == xgboost::TreeProcessType::kUpdate)
      state_->ForgetTrees();
  }
  void LoadModel(xgboost::Json const& in) override {
    state_->ForgetTrees();
    stock_->LoadModel(in);
  }
  void SaveConfig(xgboost::Json* out) const override {
    stock_->SaveConfig(out);
    NameStockUpdaters(&(*out)["gbtree"]);
  }

  void DoBoost(xgboost::DMatrix* matrix, xgboost::GradientContainer* gradients, CacheEntry* entry,
               xgboost::ObjFunction const* objective) override {
    auto const boost = [&] { stock_->DoBoost(matrix, gradients, entry, objective); };
    auto& updaters = WorkingParts::Updaters(Dart());
    std::string const obstacle = ObstacleIn(Dart().GetTrainParam(), updaters);
    if (!obstacle.empty()) {
      return Serve(
          ctx_, Operation::kTrain, [&](Device const&) { throw Unsupported{obstacle}; }, boost);
    }
    if (RequestedDevice(ctx_) && dynamic_cast<Updater*>(updaters.front().get()) == nullptr) {
      updaters.front() =
          std::make_unique<Updater>(ctx_, &ShapeOf(Model()).task, std::move(updaters.front()));
      GeneratorOf(ctx_).discard(1);  // As XGBoost's updater would, so that the same trees drop.
    }
    boost();
  }

  void PredictBatch(xgboost::DMatrix* matrix, CacheEntry* out, bool training, int begin,
                    int end) override {
    auto const [tree_begin, tree_end] = TreesOf(Model(), begin, end);
    auto const stock = [&] { stock_->PredictBatch(matrix, out, training, begin, end); };
    if (training || !TakesAllTrees()) return stock();
    WorkingParts::CpuPredictor(Dart())->InitOutPredictions(matrix->Info(), &out->predictions,
                                                           Model());
    Calls().Add(matrix, tree_begin, tree_end, &out->predictions, stock);
  }
  void InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, float missing, CacheEntry* out,
                      int begin, int end) const override {
    auto const [tree_begin, tree_end] = TreesOf(Model(), begin, end);
    auto const stock = [&] { stock_->InplacePredict(proxy, missing, out, begin, end); };
    if (!TakesAllTrees()) return stock();
    Calls().InPlace(*proxy, missing, tree_begin, tree_end, &out->predictions, stock);
  }
  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, unsigned begin, unsigned end) override {
    stock_->PredictLeaf(matrix, out, begin, end);
  }
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                           bool approximate) override {
    stock_->PredictContribution(matrix, out, begin, end, approximate);
  }
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out, int begin, int end,
                                       bool approximate) override {
    stock_->PredictInteractionContributions(matrix, out, begin, end, approximate);
  }

  void Slice(int begin, int end, int step, xgboost::GradientBooster* out,
             bool* out_of_bounds) const override {
    stock_->Slice(begin, end, step, dynamic_cast<DartBooster&>(*out).stock_.get(), out_of_bounds);
  }
  [[nodiscard]] bool ModelFitted() const override { return stock_->ModelFitted(); }
  [[nodiscard]] xgboost::CatContainer const* Cats() const override { return stock_->Cats(); }

 private:
  [[nodiscard]] xgboost::gbm::GBTree& Dart() const {
    return static_cast<xgboost::gbm::GBTree&>(*stock_);
  }

  [[nodiscard]] xgboost::gbm::GBTreeModel const& Model() const {
    return BoosterParts::Model(Dart());
  }
  [[nodiscard]] Predictions Calls() const { return {ctx_, state_.get(), Model(), weights_}; }
  /// XGBoost refuses vector leaves.
  [[nodiscard]] bool TakesAllTrees() const {
    return RequestedDevice(ctx_) && !ShapeOf(Model()).IsVectorLeaf();
  }

  /// The booster shows its list of weights only to a predictor that it asks for explanations.
  Predictor::Weights FindWeights() {
    struct Asked : Predictor {
      using Predictor::Predictor;
      void PredictContribution(xgboost::DMatrix* /*matrix*/, Floats* /*out*/,
                               GBTreeModel const& /*model*/, int /*end*/, Weights weights,
                               bool /*approximate*/, int /*condition*/,
                               unsigned /*feature*/) const override {
        shown = weights;
      }
      mutable Weights shown{nullptr};
    };
    auto& asked = WorkingParts::CpuPredictor(Dart()) =
        std::make_unique<Asked>(ctx_, false, nullptr);
    stock_->PredictContribution(nullptr, nullptr, 0, 0, false);
    return static_cast<Asked const&>(*asked).shown;
  }

  Predictor::Weights const weights_;
  std::shared_ptr<dispatch::BoosterState> const state_{std::make_shared<dispatch::BoosterState>()};
};

}  // namespace sapwood::plugin
