// The workers that grow the same trees from other rows.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>

#include "sapwood/error.h"
#include "sapwood/span.h"

namespace sapwood {

/// Every worker must make the same calls in the same order.
class Peers {
 public:
  virtual ~Peers() = default;

  [[nodiscard]] virtual int Rank() const = 0;
  [[nodiscard]] virtual bool SumsOnDevice() const = 0;
  /// In device memory only if `SumsOnDevice`, and then in this thread's queue.
  virtual void Sum(Span<std::int64_t> values, Memory memory) = 0;
  virtual void Max(Span<std::int64_t> values) = 0;

  /// Runs `work`, which must not talk to the others once it may throw. If it throws `Unsupported`
  /// on any worker then this does on all, so that they retry or fall back in step.
  void Together(std::function<void()> const& work) {
    enum Fault : std::uint8_t { kNone, kNoMemory, kOther };
    std::int64_t own = kNone;
    std::exception_ptr reason;
    try {
      work();
    } catch (OutOfMemory const&) {
      own = kNoMemory;
    } catch (Unsupported const&) {
      own = kOther;
      reason = std::current_exception();
    }
    std::int64_t worst = own;
    Max({&worst, 1});
    gave_up_ = worst != kNone;
    if (own == kOther) std::rethrow_exception(reason);
    if (worst == kOther)
      throw Unsupported{"another worker cannot use its GPU, and names the reason"};
    if (worst == kNoMemory) throw OutOfMemory{"device memory ran out on a worker"};
  }

  /// Whether the last `Together` threw. Any other `Unsupported` leaves the others waiting.
  [[nodiscard]] bool GaveUp() const { return gave_up_; }

 private:
  bool gave_up_{false};
};

/// `peers` is null for a lone worker.
inline void Together(Peers* peers, std::function<void()> const& work) {
  if (peers == nullptr) return work();
  peers->Together(work);
}

}  // namespace sapwood
