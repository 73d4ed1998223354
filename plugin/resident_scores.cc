#include "resident_scores.h"

#include <utility>

#include "margins.h"
#include "sapwood/error.h"

namespace sapwood::plugin {
namespace {

void Label(xgboost::Context const* ctx, Device const& device, xgboost::MetaInfo const& info,
           Scores* scores) {
  auto const& labels = *info.labels.Data();
  auto const& weights = info.weights_;
  if (device.shares_cuda && labels.DeviceCanRead() && labels.Device() == ctx->Device()) {
    weights.SetDevice(ctx->Device());
    scores->Label({labels.ConstDevicePointer(), labels.Size()},
                  {weights.ConstDevicePointer(), weights.Size()}, Memory::kDevice, ctx->Threads());
  } else {
    scores->Label(labels.ConstHostVector(), weights.ConstHostVector(), Memory::kHost,
                  ctx->Threads());
  }
}

}  // namespace

std::shared_ptr<ScoreState> ResidentScores::Find(xgboost::DMatrix const& matrix) {
  std::lock_guard const lock{mutex_};
  std::shared_ptr<ScoreState> found;
  std::vector<std::shared_ptr<ScoreState>> living;
  for (auto const& state : states_) {
    std::lock_guard const own{state->mutex};
    if (state->matrix != nullptr) living.push_back(state);
    if (state->matrix == &matrix) found = state;
  }
  states_.swap(living);
  return found;
}

std::shared_ptr<ScoreState> ResidentScores::Current(xgboost::Context const* ctx,
                                                    Device const& device, xgboost::DMatrix* matrix,
                                                    xgboost::gbm::GBTreeModel const& model,
                                                    Predictor const& predictor) {
  MatrixCache& cache = MatrixCache::Of(matrix);
  xgboost::MetaInfo const& info = matrix->Info();
  std::size_t const outputs = model.learner_model_param->OutputLength();
  std::shared_ptr<ScoreState> state = Find(*matrix);
  if (state == nullptr) {
    state = std::make_shared<ScoreState>();
    state->matrix = matrix;
    cache.Adopt(state);
    std::lock_guard const lock{mutex_};
    states_.push_back(state);
  }
  int const rounds = model.BoostedRounds();
  int held = std::exchange(state->rounds, -1);
  if (state->scores == nullptr || state->device != device || rounds == 0) {
    state->scores.reset();
    state->scores = device.engine->MakeScores(
        device.ordinal, static_cast<std::int64_t>(info.num_row_), static_cast<int>(outputs));
    state->device = device;
    state->info_version = held = -1;
  }
  if (state->info_version != cache.InfoVersion()) {
    state->info_version = -1;
    Label(ctx, device, info, state->scores.get());
    state->info_version = cache.InfoVersion();
  }
  if (held <= 0) {
    std::vector<float> const& margins = info.base_margin_.Data()->ConstHostVector();
    if (!margins.empty())
      CHECK_EQ(margins.size(), info.num_row_ * outputs) << "Invalid shape of base_margin.";
    std::vector<float> const base_scores = BaseScores(model);
    state->scores->Start(margins.empty() ? base_scores : margins, ctx->Threads());
    held = 0;
  }
  if (held < rounds) {
    predictor.AddTrees(device, matrix, model, model.iteration_indptr[held],
                       state->scores->Change());
  }
  state->rounds = rounds;
  return state;
}

void ResidentScores::CopyTo(xgboost::Context const* ctx, xgboost::DMatrix const& matrix, int rounds,
                            std::size_t outputs, xgboost::PredictionCacheEntry* cache) {
  std::shared_ptr<ScoreState> const state = Find(matrix);
  if (state == nullptr || state->rounds <= static_cast<int>(cache->version) ||
      state->rounds > rounds) {
    return;
  }
  Device device = state->device;
  device.shares_cuda = device.shares_cuda && ctx->IsCUDA() && ctx->Ordinal() == device.ordinal;
  cache->Reset();
  if (device.shares_cuda) cache->predictions.SetDevice(ctx->Device());
  cache->predictions.Resize(matrix.Info().num_row_ * outputs);
  try {
    state->scores->Read(ToMargins(ctx, device, &cache->predictions), ctx->Threads());
    cache->Update(state->rounds);
  } catch (Unsupported const&) {  // NOLINT(bugprone-empty-catch): the cache is filled anew.
  }
}

void ResidentScores::Clear() {
  std::lock_guard const lock{mutex_};
  states_.clear();
}

}  // namespace sapwood::plugin
