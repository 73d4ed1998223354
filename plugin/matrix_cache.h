// Device memory that belongs to a DMatrix, and goes when it does.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backends.h"
#include "sapwood/engine.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// Something that one booster keeps for one matrix. It is released when either goes.
struct MatrixDependent {
  virtual ~MatrixDependent() = default;
  /// Called with the mutex held.
  virtual void Release() = 0;

  std::mutex mutex;
};

class MatrixCache {
 public:
  /// Call this before reading the matrix's categories: the cache rides on their pointer.
  static MatrixCache& Of(xgboost::DMatrix* matrix);
  /// Frees all that can be made again and is not in use, for every matrix.
  static void DropAll();
  /// Its labels or weights may have changed.
  static void NoteInfoChange(xgboost::DMatrix const& matrix);

  MatrixCache();
  ~MatrixCache();
  MatrixCache(MatrixCache const&) = delete;
  MatrixCache& operator=(MatrixCache const&) = delete;

  /// The matrix's own bins, repacked. A `max_bin` of 0 takes whatever exists.
  std::shared_ptr<BinnedMatrix const> Bins(xgboost::Context const* ctx, Device const& device,
                                           xgboost::DMatrix* matrix, int max_bin,
                                           double sparse_threshold);

  /// A device copy of the matrix's one page. Null the first time, and if there is no room: a
  /// matrix that is read once is better streamed.
  std::shared_ptr<ResidentTable const> Rows(Device const& device, Table const& page, int threads);

  void Adopt(std::shared_ptr<MatrixDependent> const& dependent);
  [[nodiscard]] std::int64_t InfoVersion() const { return info_version_; }

 private:
  std::recursive_mutex mutex_;
  std::atomic<std::int64_t> info_version_{0};
  Device bins_device_;
  int max_bin_{0};
  std::weak_ptr<void const> pages_;
  std::shared_ptr<BinnedMatrix const> bins_;
  Device rows_device_;
  std::shared_ptr<ResidentTable const> rows_;
  std::vector<std::weak_ptr<MatrixDependent>> dependents_;
};

}  // namespace sapwood::plugin
