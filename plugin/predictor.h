#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends.h"
#include "gbm/gbtree_model.h"
#include "ledger.h"
#include "sapwood/model.h"
#include "xgboost/predictor.h"

namespace sapwood::plugin {

using MakePredictor = std::function<xgboost::Predictor*(xgboost::Context const*)>;

/// Stands in for one of XGBoost's predictors, and keeps its booster's model on the device.
class Predictor : public xgboost::Predictor {
 public:
  using Floats = xgboost::HostDeviceVector<float>;
  using GBTreeModel = xgboost::gbm::GBTreeModel;

  /// `make_gpu` is empty if this stands in for the CPU's predictor.
  Predictor(xgboost::Context const* ctx, MakePredictor const& make_gpu, MakePredictor make_cpu);

  /// Trees that it has seen have changed. New ones at the end need no notice.
  void Forget();

  /// These three throw `Unsupported` rather than fall back. The first adds the trees from
  /// `tree_begin` on, and may have added some of them by then.
  void AddTrees(Device const& device, xgboost::DMatrix* matrix, GBTreeModel const& model,
                int tree_begin, Margins margins) const;
  void PredictTable(Device const& device, Table const& table, xgboost::MetaInfo const& info,
                    GBTreeModel const& model, Floats* out, int tree_begin, int tree_end) const;
  /// `out` is device memory. The caller must wait for this thread's stream.
  void PredictInto(Device const& device, Table const& table, GBTreeModel const& model, Link link,
                   float* out, int tree_begin, int tree_end) const;

  void Configure(xgboost::Args const& args) override { stock_->Configure(args); }
  void InitOutPredictions(xgboost::MetaInfo const& info, Floats* out,
                          GBTreeModel const& model) const override {
    stock_->InitOutPredictions(info, out, model);
  }
  void PredictFromLeafIds(xgboost::common::Span<xgboost::HostDeviceVector<int> const> leaves,
                          xgboost::common::Span<xgboost::RegTree const*> trees,
                          xgboost::linalg::MatrixView<float> out) const override {
    stock_->PredictFromLeafIds(leaves, trees, out);
  }
  void PredictBatch(xgboost::DMatrix* matrix, xgboost::PredictionCacheEntry* out,
                    GBTreeModel const& model, int tree_begin, int tree_end,
                    std::vector<float> const* weights) const override;
  bool InplacePredict(std::shared_ptr<xgboost::DMatrix> proxy, GBTreeModel const& model,
                      float missing, xgboost::PredictionCacheEntry* out, int tree_begin,
                      int tree_end) const override;
  void PredictLeaf(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model,
                   int tree_end) const override;
  void PredictContribution(xgboost::DMatrix* matrix, Floats* out, GBTreeModel const& model,
                           int tree_end, bool approximate, int condition,
                           unsigned condition_feature) const override;
  void PredictInteractionContributions(xgboost::DMatrix* matrix, Floats* out,
                                       GBTreeModel const& model, int tree_end,
                                       bool approximate) const override;

 private:
  /// What the engine's copy of the model was made for.
  struct Home {
    Device device;
    std::int64_t features{0};
    int outputs{0};
  };

  /// The engine's copy of the model, which may lack trees.
  std::shared_ptr<Model> ModelAt(Home const& home) const;
  /// The same, with at least the trees before `tree_end`.
  std::shared_ptr<Model> ModelOn(Device const& device, GBTreeModel const& model, int tree_end,
                                 std::optional<int> threads = {}) const;
  std::function<Tree(int)> ReaderOf(GBTreeModel const& model) const;
  void Explain(Device const& device, xgboost::DMatrix* matrix, Floats* out,
               GBTreeModel const& model, int tree_end, bool interactions) const;
  using Use = std::function<void(xgboost::Predictor const&)>;
  /// Calls `use` on the CPU's predictor instead of the stock one, if `prefer_cpu` or that refuses.
  void WithStock(bool prefer_cpu, Use const& use) const;
  void WithCpu(Use const& use) const;

  bool stock_is_cpu_;
  std::unique_ptr<xgboost::Predictor> stock_;
  MakePredictor make_cpu_;
  mutable std::mutex mutex_;
  mutable Home home_;
  mutable std::shared_ptr<Model> model_;
};

}  // namespace sapwood::plugin
