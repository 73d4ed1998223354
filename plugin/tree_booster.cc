#include "tree_booster.h"

#include <string>
#include <utility>
#include <vector>

#include "collective.h"
#include "device_request.h"
#include "losses.h"
#include "sapwood/error.h"
#include "serve.h"
#include "tables.h"

namespace sapwood::plugin {

using xgboost::DMatrix;
using xgboost::PredictionCacheEntry;

bool TreeBooster::Unweighted() const {
  return model_.TreeWeights() == nullptr && !dparam_.HasDropout();
}

Predictor const& TreeBooster::OwnPredictor() const {
  return dynamic_cast<Predictor const&>(*(ctx_->IsCUDA() ? gpu_predictor_ : cpu_predictor_));
}

void TreeBooster::ForgetTrees() {
  scores_.Clear();
  for (auto* predictor : {cpu_predictor_.get(), gpu_predictor_.get()}) {
    if (auto* own = dynamic_cast<Predictor*>(predictor)) own->Forget();
  }
}

void TreeBooster::Configure(xgboost::Args const& args) {
  link_ = std::nullopt;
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
    xgboost::Context const cpu = ctx_->MakeCPU();  // Where they will be read.
    model_.Cats()->Copy(&cpu, *matrix->Cats());
    model_.Cats()->Sort(&cpu);
  }
  CHECK_EQ(model_.Cats()->NumCatsTotal(), matrix->Cats()->NumCatsTotal())
      << "A new dataset with different categorical features is used for training an existing "
         "model.";
}

std::string TreeBooster::Obstacle() const {
  if (tparam_.process_type != xgboost::TreeProcessType::kDefault) {
    return "process_type=update has no kernel";
  }
  if (updaters_.size() != 1 || dynamic_cast<Updater*>(updaters_.front().get()) == nullptr) {
    return "the updater `" + tparam_.updater_seq + "` has no kernel";
  }
  return {};
}

std::optional<Fused> TreeBooster::Fuse(DMatrix* matrix, xgboost::ObjFunction const& objective) {
  xgboost::MetaInfo const& info = matrix->Info();
  xgboost::LearnerModelParam const& shape = *model_.learner_model_param;
  std::optional<int> const ordinal = RequestedDevice(ctx_);
  if (!ordinal || !Unweighted() || !Obstacle().empty() || (info.num_row_ == 0 && Workers() == 0) ||
      info.num_col_ > shape.num_feature ||
      (!info.base_margin_.Empty() && info.base_margin_.Shape(1) != shape.OutputLength())) {
    return {};
  }
  info.Validate(ctx_->Device());
  std::optional<Loss> const loss = LossOf(objective, info, shape.OutputLength());
  if (!loss) return {};
  try {
    auto state = scores_.Current(ctx_, OpenDevice(ctx_, *ordinal), matrix, model_, OwnPredictor());
    if (state->scores->Suit(*loss)) return Fused{std::move(state), *loss};
  } catch (Unsupported const&) {
    scores_.Clear();
  } catch (InvalidInput const& error) {
    LOG(FATAL) << error.what();
  }
  return {};
}

void TreeBooster::BoostOnDevice(Device const& device, DMatrix* matrix,
                                xgboost::GradientContainer* gradients, PredictionCacheEntry* cache,
                                Fused const* fused) {
  if (std::string const obstacle = Obstacle(); !obstacle.empty()) throw Unsupported{obstacle};
  xgboost::LearnerModelParam const& shape = *model_.learner_model_param;
  if (fused == nullptr && gradients->HasValueGrad()) {
    CHECK(shape.IsVectorLeaf()) << "Reduced gradient must be used with vector leaf trees";
    CHECK(!tree_param_.HasMonotone())
        << "Monotonic constraints are not supported with reduced gradients.";
  }
  TakeCategories(matrix);

  Updater::Growth growth{
      &tree_param_,
      tree_param_.learning_rate / static_cast<float>(model_.param.num_parallel_tree),
      static_cast<int>(shape.OutputLength()),
      gradients,
      matrix,
      {},
      nullptr,
      nullptr};
  xgboost::gbm::TreesOneIter groups(shape.IsVectorLeaf() ? 1 : shape.OutputLength());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (auto* tree : InitNewTrees(group, &groups[group])) growth.trees.push_back(tree);
  }
  // The cache is kept up only if it holds the plain sum of all trees so far.
  bool const current =
      fused == nullptr && cache->version == static_cast<std::uint32_t>(BoostedRounds()) &&
      cache->predictions.Size() == matrix->Info().num_row_ * shape.OutputLength() && Unweighted();
  if (current) growth.margins = &cache->predictions;
  if (fused != nullptr) {
    growth.scores = fused->state->scores;
    growth.loss = fused->loss;
  }

  try {
    static_cast<Updater&>(*updaters_.front()).Grow(device, growth);
  } catch (...) {
    // The margins may hold some of the round. Empty ones are filled anew by whoever needs them
    // next.
    if (fused != nullptr) fused->state->rounds = -1;
    cache->Reset();
    cache->predictions.Resize(0);
    throw;
  }
  if (current) cache->Update(1);
  CommitModel(std::move(groups));
  if (fused != nullptr) fused->state->rounds = BoostedRounds();
}

void TreeBooster::BoostWithStock(DMatrix* matrix, xgboost::GradientContainer* gradients,
                                 PredictionCacheEntry* cache,
                                 xgboost::ObjFunction const* objective) {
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
}

void TreeBooster::DoBoost(DMatrix* matrix, xgboost::GradientContainer* gradients,
                          PredictionCacheEntry* cache, xgboost::ObjFunction const* objective) {
  auto const stock = [&] { BoostWithStock(matrix, gradients, cache, objective); };
  if (matrix->Info().num_row_ == 0 && Workers() == 0) return stock();
  Serve(
      ctx_, Operation::kTrain,
      [&](Device const& device) { BoostOnDevice(device, matrix, gradients, cache, nullptr); },
      stock);
}

void TreeBooster::FinishRound(BuiltInRound const& round, DMatrix* matrix,
                              PredictionCacheEntry* cache) {
  auto const differentiate = [&] {
    FillCache(matrix, cache, true, 0, 0);
    gradients_.gpair.SetDevice(ctx_->Device());
    gradients_.gpair.Reshape(matrix->Info().num_row_, model_.learner_model_param->OutputLength());
    round.objective->GetGradient(cache->predictions, matrix->Info(), round.iteration,
                                 &gradients_.gpair);
  };
  std::optional<Fused> const fused = Fuse(matrix, *round.objective);
  if (!fused) {
    differentiate();
    return DoBoost(matrix, &gradients_, cache, round.objective);
  }
  Serve(
      ctx_, Operation::kTrain,
      [&](Device const& device) {
        if (fused->state->rounds < 0) {  // An attempt that ran out of memory lost the margins.
          scores_.Clear();
          differentiate();
          return BoostOnDevice(device, matrix, &gradients_, cache, nullptr);
        }
        BoostOnDevice(device, matrix, nullptr, cache, &*fused);
        Count(Operation::kGradient, device.backend);
      },
      [&] {
        scores_.Clear();
        differentiate();
        BoostWithStock(matrix, &gradients_, cache, round.objective);
      });
}

void TreeBooster::FillCache(DMatrix* matrix, PredictionCacheEntry* cache, bool training,
                            int layer_begin, int layer_end) {
  try {
    if (layer_begin == 0 && Unweighted()) {
      scores_.CopyTo(ctx_, *matrix, layer_end == 0 ? BoostedRounds() : layer_end,
                     model_.learner_model_param->OutputLength(), cache);
    }
    GBTree::PredictBatch(matrix, cache, training, layer_begin, layer_end);
  } catch (...) {
    cache->Reset();  // Some trees may have been added to some rows.
    throw;
  }
}

void TreeBooster::PredictBatch(DMatrix* matrix, PredictionCacheEntry* cache, bool training,
                               int layer_begin, int layer_end) {
  std::optional<BuiltInRound> const round = training ? TakePendingRound(ctx_) : std::nullopt;
  if (!round) return FillCache(matrix, cache, training, layer_begin, layer_end);
  FinishRound(*round, matrix, cache);
  throw RoundFinished{};
}

void TreeBooster::PredictTable(Device const& device, Table const& table,
                               xgboost::MetaInfo const& info, Predictor::Floats* out,
                               int layer_begin, int layer_end) const {
  auto const [tree_begin, tree_end] =
      xgboost::gbm::detail::LayerToTree(model_, layer_begin, layer_end);
  OwnPredictor().PredictTable(device, table, info, model_, out, tree_begin, tree_end);
}

void TreeBooster::PredictInto(Device const& device, Table const& table,
                              xgboost::ObjFunction const* objective, float* out, int layer_begin,
                              int layer_end) const {
  std::optional<Link> link = objective == nullptr ? Link::kIdentity : link_.load();
  if (!link) link_ = link = LinkOf(*objective);
  if (!link) throw Unsupported{"the objective's link has no kernel"};
  auto const [tree_begin, tree_end] =
      xgboost::gbm::detail::LayerToTree(model_, layer_begin, layer_end);
  OwnPredictor().PredictInto(device, table, model_, *link, out, tree_begin, tree_end);
}

void TreeBooster::InplacePredict(std::shared_ptr<DMatrix> proxy, float missing,
                                 PredictionCacheEntry* out, int layer_begin, int layer_end) const {
  auto const on_device = [&](Device const& device) {
    PredictTable(device, DescribeProxy(ctx_, device, *proxy, model_, missing), proxy->Info(),
                 &out->predictions, layer_begin, layer_end);
  };
  Serve(ctx_, Operation::kPredict, on_device,
        [&] { GBTree::InplacePredict(proxy, missing, out, layer_begin, layer_end); });
}

}  // namespace sapwood::plugin
