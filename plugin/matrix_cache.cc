#include "matrix_cache.h"

#include <algorithm>
#include <set>

#include "bin_pages.h"
#include "sapwood/error.h"

namespace sapwood::plugin {
namespace {

/// A DMatrix has no hook for its destruction, and its address may be reused. But it holds its
/// categories by a shared pointer, and so this can own both them and the cache, as that pointer's
/// deleter.
struct Keeper {
  std::shared_ptr<xgboost::CatContainer const> categories;
  xgboost::DMatrix const* matrix;
  std::shared_ptr<MatrixCache> cache;

  void operator()(xgboost::CatContainer* /*owned_by_categories*/) {
    cache.reset();
    categories.reset();
  }
};

struct Registry {
  std::recursive_mutex mutex;
  std::set<MatrixCache*> caches;
};

Registry& TheRegistry() {
  static auto& registry = *new Registry;
  return registry;
}

}  // namespace

MatrixCache& MatrixCache::Of(xgboost::DMatrix* matrix) {
  std::lock_guard const lock{TheRegistry().mutex};
  xgboost::MetaInfo& info = matrix->Info();
  auto const categories = info.CatsShared();
  Keeper const* keeper = std::get_deleter<Keeper>(categories);
  if (keeper != nullptr && keeper->matrix == matrix) return *keeper->cache;
  auto const cache = std::make_shared<MatrixCache>();
  info.Cats(
      {info.Cats(), Keeper{keeper != nullptr ? keeper->categories : categories, matrix, cache}});
  return *cache;
}

void MatrixCache::DropAll() {
  std::lock_guard const lock{TheRegistry().mutex};
  for (MatrixCache* cache : TheRegistry().caches) {
    std::unique_lock const own{cache->mutex_, std::try_to_lock};
    if (!own) continue;
    if (cache->bins_.use_count() == 1) cache->bins_.reset();
    cache->rows_.reset();
  }
}

MatrixCache::MatrixCache() {
  std::lock_guard const lock{TheRegistry().mutex};
  TheRegistry().caches.insert(this);
}

MatrixCache::~MatrixCache() {
  {
    std::lock_guard const lock{TheRegistry().mutex};
    TheRegistry().caches.erase(this);
  }
  for (auto const& weak : training_) {
    if (auto const state = weak.lock()) {
      std::lock_guard const lock{state->mutex};
      state->trainer.reset();
      state->bins.reset();
    }
  }
}

std::shared_ptr<BinnedMatrix const> MatrixCache::Bins(xgboost::Context const* ctx,
                                                      Device const& device,
                                                      xgboost::DMatrix* matrix, int max_bin,
                                                      double sparse_threshold) {
  std::lock_guard const lock{mutex_};
  BinPages const pages{ctx, device, matrix, max_bin, sparse_threshold};
  std::weak_ptr<void const> const identity = pages.Identity();
  bool const same_pages = matrix->SingleColBlock()
                              ? !identity.owner_before(pages_) && !pages_.owner_before(identity)
                              : max_bin == 0 || max_bin == max_bin_;
  if (bins_ == nullptr || !same_pages || device != bins_device_) {
    bins_.reset();
    bins_ = device.engine->Repack(device.ordinal, pages.Source(), ctx->Threads());
    bins_device_ = device;
    pages_ = identity;
    max_bin_ = max_bin;
  }
  return bins_;
}

std::shared_ptr<ResidentTable const> MatrixCache::Rows(Device const& device, Table const& page,
                                                       int threads) {
  std::lock_guard const lock{mutex_};
  if (device != rows_device_) {
    rows_.reset();
    rows_device_ = device;
  } else if (rows_ == nullptr) {
    try {
      rows_ = device.engine->Upload(device.ordinal, page, threads);
    } catch (OutOfMemory const&) {
      return nullptr;
    }
  }
  return rows_;
}

void MatrixCache::Adopt(std::shared_ptr<TrainingState> const& state) {
  std::lock_guard const lock{mutex_};
  training_.erase(std::remove_if(training_.begin(), training_.end(),
                                 [](auto const& weak) { return weak.expired(); }),
                  training_.end());
  training_.push_back(state);
}

}  // namespace sapwood::plugin
