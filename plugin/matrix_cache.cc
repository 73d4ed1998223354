#include "matrix_cache.h"

#include <algorithm>
#include <set>

#include "bin_pages.h"
#include "device_matrix.h"
#include "sapwood/error.h"
#include "sapwood/test_setting.h"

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

/// A matrix that does not fit, even once idle caches have gone, is read a page at a time.
std::shared_ptr<BinnedMatrix const> Repack(Device const& device, BinSource source, int threads) {
  source.paged = TestSetting("_SAPWOOD_PAGED", 0) != 0;
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      return device.engine->Repack(device.ordinal, source, threads);
    } catch (OutOfMemory const&) {
      MatrixCache::DropAll();
    }
  }
  source.paged = true;
  return device.engine->Repack(device.ordinal, source, threads);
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

void MatrixCache::NoteInfoChange(xgboost::DMatrix const& matrix) {
  std::lock_guard const lock{TheRegistry().mutex};
  auto const categories = matrix.Info().CatsShared();
  if (auto const* keeper = std::get_deleter<Keeper>(categories)) ++keeper->cache->info_version_;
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
  for (auto const& weak : dependents_) {
    if (auto const dependent = weak.lock()) {
      std::lock_guard const lock{dependent->mutex};
      dependent->Release();
    }
  }
}

std::shared_ptr<BinnedMatrix const> MatrixCache::Bins(xgboost::Context const* ctx,
                                                      Device const& device,
                                                      xgboost::DMatrix* matrix, int max_bin,
                                                      double sparse_threshold) {
  if (auto const* own = dynamic_cast<DeviceMatrix const*>(matrix)) {
    if (auto bins = own->Bins(device, max_bin)) return bins;
  }
  std::lock_guard const lock{mutex_};
  BinPages const pages{ctx, device, matrix, max_bin, sparse_threshold};
  std::weak_ptr<void const> const identity = pages.Identity();
  bool const same_pages = matrix->SingleColBlock()
                              ? !identity.owner_before(pages_) && !pages_.owner_before(identity)
                              : max_bin == 0 || max_bin == max_bin_;
  if (bins_ == nullptr || !same_pages || device != bins_device_) {
    bins_.reset();
    bins_ = Repack(device, pages.Source(), ctx->Threads());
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

void MatrixCache::Adopt(std::shared_ptr<MatrixDependent> const& dependent) {
  std::lock_guard const lock{mutex_};
  dependents_.erase(std::remove_if(dependents_.begin(), dependents_.end(),
                                   [](auto const& weak) { return weak.expired(); }),
                    dependents_.end());
  dependents_.push_back(dependent);
}

}  // namespace sapwood::plugin
