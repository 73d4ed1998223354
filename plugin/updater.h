#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "backends.h"
#include "matrix_cache.h"
#include "tree/param.h"
#include "xgboost/tree_updater.h"

namespace sapwood::plugin {

struct TrainingState : MatrixDependent {
  void Release() override {
    trainer.reset();
    bins.reset();
  }

  std::shared_ptr<BinnedMatrix const> bins;
  GrowParams params;
  int workers{0};
  std::shared_ptr<Peers> peers;
  std::unique_ptr<Trainer> trainer;
};

/// Stands in for one of XGBoost's hist updaters, whose name and config it keeps.
class Updater : public xgboost::TreeUpdater {
 public:
  Updater(xgboost::Context const* ctx, xgboost::TreeUpdater* stock)
      : TreeUpdater{ctx}, stock_{stock} {}

  struct Growth {
    xgboost::tree::TrainParam const* param;
    float learning_rate;  ///< Per tree.
    int outputs;          ///< That these trees add to.
    xgboost::GradientContainer* gradients;
    xgboost::DMatrix* matrix;
    /// Fresh trees: all those for the first gradient column, then the second's, and so on.
    std::vector<xgboost::RegTree*> trees;
    xgboost::HostDeviceVector<float>* margins;  ///< Optional: the trees are added to these.
    std::atomic<bool>* begun;                   ///< Optional: set once trees start to change.
    /// If set, the engine computes the gradients, and `gradients` and `margins` are null.
    std::shared_ptr<Scores> scores{};
    Loss loss{};
  };

  /// Throws `Unsupported` rather than fall back.
  void Grow(Device const& device, Growth const& growth);

  void Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
              xgboost::DMatrix* matrix,
              xgboost::common::Span<xgboost::HostDeviceVector<int>> positions,
              std::vector<xgboost::RegTree*> const& trees) override;
  void Configure(xgboost::Args const& args) override { stock_->Configure(args); }
  void LoadConfig(xgboost::Json const& in) override { stock_->LoadConfig(in); }
  void SaveConfig(xgboost::Json* out) const override { stock_->SaveConfig(out); }
  [[nodiscard]] char const* Name() const override { return stock_->Name(); }

 private:
  /// Makes `state_` hold a trainer for this matrix and these parameters. Workers agree on the seed.
  void Prepare(Device const& device, Growth const& growth, std::uint64_t* seed);

  std::unique_ptr<xgboost::TreeUpdater> stock_;
  std::shared_ptr<TrainingState> state_;
};

}  // namespace sapwood::plugin
