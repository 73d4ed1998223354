#include "tree_booster.h"

#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "sapwood/error.h"
#include "serve.h"
#include "shortcuts.h"

namespace sapwood::plugin {

using xgboost::DMatrix;
using xgboost::PredictionCacheEntry;

void TreeBooster::ForgetTrees() {
  for (auto* predictor : {cpu_predictor_.get(), gpu_predictor_.get()}) {
    if (auto* own = dynamic_cast<Predictor*>(predictor)) own->Forget();
  }
}

void TreeBooster::Configure(xgboost::Args const& args) {
  GBTree::Configure(args);
  // This takes the trees out of the model, to come back changed.
  if (tparam_.process_type == xgboost::TreeProcessType::kUpdate) ForgetTrees();
}

TreeBooster::~TreeBooster() {
  if (Handover* handover = PendingReset(ctx_); handover != nullptr && handover->giver == this) {
    handover->Swap(&model_);
  }
}

void TreeBooster::SaveModel(xgboost::Json* out) const {
  Handover* handover = PendingReset(ctx_);
  if (handover == nullptr) return GBTree::SaveModel(out);
  // The model is written without its trees. They stay here until this booster is destroyed, so a
  // reset that fails before then loses nothing.
  struct WithoutTrees {
    xgboost::gbm::GBTreeModel* model;
    Handover aside{};
    ~WithoutTrees() { aside.Swap(model); }
  } scope{const_cast<xgboost::gbm::GBTreeModel*>(&model_)};
  scope.aside.Swap(scope.model);
  GBTree::SaveModel(out);
  handover->giver = this;
}

void TreeBooster::LoadModel(xgboost::Json const& in) {
  ForgetTrees();
  GBTree::LoadModel(in);
  if (Handover* handover = PendingReset(ctx_); handover != nullptr && handover->giver != nullptr) {
    handover->Swap(&model_);
    handover->giver = nullptr;
  }
}

void TreeBooster::SaveConfig(xgboost::Json* out) const {
  GBTree::SaveConfig(out);
  if (tparam_.updater_seq.find(kUpdaterName) == std::string::npos) return;
  std::string names;
  for (auto const& updater : updaters_)
    names += (names.empty() ? "" : ",") + std::string{updater->Name()};
  for (char const* key : {"updater", "updater_seq"}) (*out)["gbtree_train_param"][key] = names;
}

void TreeBooster::TakeCategories(DMatrix* matrix) {
  MatrixCache::Of(matrix);
  if (model_.Cats()->Empty() && !matrix->Cats()->Empty()) {
    model_.Cats()->Copy(ctx_, *matrix->Cats());
    model_.Cats()->Sort(ctx_);
  }
  CHECK_EQ(model_.Cats()->NumCatsTotal(), matrix->Cats()->NumCatsTotal())
      << "A new dataset with different categorical features is used for training an existing "
         "model.";
}

void TreeBooster::BoostOnDevice(Device const& device, DMatrix* matrix,
                                xgboost::GradientContainer* gradients,
                                PredictionCacheEntry* cache) {
  if (tparam_.process_type != xgboost::TreeProcessType::kDefault) {
    throw Unsupported{"process_type=update has no kernel"};
  }
  for (auto const& updater : updaters_) {
    if (dynamic_cast<Updater*>(updater.get()) != nullptr && updaters_.size() == 1) continue;
    throw Unsupported{"the updater `" + tparam_.updater_seq + "` has no kernel"};
  }
  xgboost::LearnerModelParam const& shape = *model_.learner_model_param;
  if (gradients->HasValueGrad()) {
    CHECK(shape.IsVectorLeaf()) << "Reduced gradient must be used with vector leaf trees";
    CHECK(!tree_param_.HasMonotone())
        << "Monotonic constraints are not supported with reduced gradients.";
  }
  TakeCategories(matrix);

  Updater::Growth growth{
      &tree_param_, tree_param_.learning_rate / static_cast<float>(model_.param.num_parallel_tree),
      gradients,    matrix,
      {},           nullptr,
      nullptr};
  xgboost::gbm::TreesOneIter groups(shape.IsVectorLeaf() ? 1 : shape.OutputLength());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (auto* tree : InitNewTrees(group, &groups[group])) growth.trees.push_back(tree);
  }
  // The cache is kept up only if it holds the plain sum of all trees so far.
  bool const current =
      cache->version == static_cast<std::uint32_t>(BoostedRounds()) &&
      cache->predictions.Size() == matrix->Info().num_row_ * shape.OutputLength() &&
      model_.TreeWeights() == nullptr && !dparam_.HasDropout();
  if (current) growth.margins = &cache->predictions;
  std::atomic<bool> begun{false};
  growth.begun = &begun;
  try {
    static_cast<Updater&>(*updaters_.front()).Grow(device, growth);
  } catch (...) {
    if (begun) {  // An empty cache is filled anew by whoever needs it next.
      cache->Reset();
      cache->predictions.Resize(0);
    }
    throw;
  }
  if (current) cache->Update(1);
  CommitModel(std::move(groups));
}

void TreeBooster::DoBoost(DMatrix* matrix, xgboost::GradientContainer* gradients,
                          PredictionCacheEntry* cache, xgboost::ObjFunction const* objective) {
  auto const stock = [&] {
    float const learning_rate = tree_param_.learning_rate;
    // XGBoost adds the new trees to the cache without looking at what it holds.
    bool const stale = cache->version != static_cast<std::uint32_t>(BoostedRounds());
    try {
      GBTree::DoBoost(matrix, gradients, cache, objective);
    } catch (...) {
      tree_param_.learning_rate = learning_rate;
      cache->Reset();
      throw;
    }
    if (stale) cache->Reset();
  };
  if (matrix->Info().num_row_ == 0) return stock();
  Serve(
      ctx_, Operation::kTrain,
      [&](Device const& device) { BoostOnDevice(device, matrix, gradients, cache); }, stock);
}

void TreeBooster::PredictBatch(DMatrix* matrix, PredictionCacheEntry* cache, bool training,
                               int layer_begin, int layer_end) {
  try {
    GBTree::PredictBatch(matrix, cache, training, layer_begin, layer_end);
  } catch (...) {
    cache->Reset();  // Some trees may have been added to some rows.
    throw;
  }
  std::optional<BuiltInRound> const round = training ? TakePendingRound(ctx_) : std::nullopt;
  if (!round) return;
  gradients_.gpair.SetDevice(ctx_->Device());
  gradients_.gpair.Reshape(matrix->Info().num_row_, model_.learner_model_param->OutputLength());
  round->objective->GetGradient(cache->predictions, matrix->Info(), round->iteration,
                                &gradients_.gpair);
  DoBoost(matrix, &gradients_, cache, round->objective);
  throw RoundFinished{};
}

void TreeBooster::InplacePredict(std::shared_ptr<DMatrix> proxy, float missing,
                                 PredictionCacheEntry* out, int layer_begin, int layer_end) const {
  auto const on_device = [&](Device const& device) {
    auto const [tree_begin, tree_end] =
        xgboost::gbm::detail::LayerToTree(model_, layer_begin, layer_end);
    auto const& predictor = ctx_->IsCUDA() ? gpu_predictor_ : cpu_predictor_;
    dynamic_cast<Predictor const&>(*predictor)
        .PredictInPlace(device, *proxy, model_, missing, &out->predictions, tree_begin, tree_end);
  };
  Serve(ctx_, Operation::kPredict, on_device,
        [&] { GBTree::InplacePredict(proxy, missing, out, layer_begin, layer_end); });
}

}  // namespace sapwood::plugin
