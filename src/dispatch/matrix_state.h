// Device memory that belongs to a matrix, and goes when it does.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "dispatch/backends.h"

namespace sapwood::dispatch {

/// Something that one booster keeps for one matrix. It is released when either goes.
struct MatrixDependent {
  virtual ~MatrixDependent() = default;
  /// Called with the mutex held.
  virtual void Release() = 0;

  std::mutex mutex;
};

/// All that repacked bins depend on.
struct BinsOrigin {
  std::weak_ptr<void const> page;  ///< Expires when it is made anew. Empty for external memory.
  int max_bin{0};                  ///< For external memory. 0 takes whatever exists.
  std::vector<std::uint8_t> categorical;
};

class MatrixState {
 public:
  /// Frees all that can be made again and is not in use, for every matrix.
  static void DropAll();

  MatrixState();
  ~MatrixState();
  MatrixState(MatrixState const&) = delete;
  MatrixState& operator=(MatrixState const&) = delete;

  /// The matrix's own bins, repacked. One thread at a time calls the two functions.
  std::shared_ptr<BinnedMatrix const> Bins(Device const& device,
                                           std::function<BinsOrigin()> const& origin,
                                           std::function<BinSource()> const& source, int threads);

  /// A device copy of the matrix's one page, whose values never change. Null the first time, and if
  /// there is no room: a matrix that is read once is better streamed.
  std::shared_ptr<ResidentTable const> Rows(Device const& device, Table const& page, int threads);

  void Adopt(std::shared_ptr<MatrixDependent> const& dependent);

  /// Goes up whenever its labels or weights may have changed.
  std::atomic<std::int64_t> labels_version{0};
  /// Goes up whenever margins that are held for it must start anew.
  std::atomic<std::int64_t> margins_version{0};

 private:
  struct OnOneDevice {
    BinsOrigin origin;
    std::shared_ptr<BinnedMatrix const> bins;
    bool rows_were_read{false};
    std::shared_ptr<ResidentTable const> rows;
  };

  std::recursive_mutex mutex_;
  std::map<std::pair<Engine const*, int>, OnOneDevice> devices_;
  std::vector<std::weak_ptr<MatrixDependent>> dependents_;
};

}  // namespace sapwood::dispatch
