#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace sapwood::runtime {
namespace {

std::atomic<StartTeam> team_in_use{nullptr};

template <typename Work>
void OnTeam(int threads, Work work) {
  if (StartTeam const start = team_in_use) {
    return start([](void* data) { (*static_cast<Work*>(data))(); }, &work, threads, 0);
  }
#pragma omp parallel num_threads(threads)
  work();
}

}  // namespace

void UseTeam(StartTeam team) { team_in_use = team; }
StartTeam TeamInUse() { return team_in_use; }

void ParallelFor(std::int64_t count, std::int64_t grain, int threads,
                 std::function<void(std::int64_t, std::int64_t)> const& work,
                 int ranges_per_thread) {
  std::int64_t const ranges =
      std::min(count / std::max<std::int64_t>(grain, 1), std::int64_t{threads} * ranges_per_thread);
  if (threads <= 1 || ranges <= 1) {
    if (count > 0) work(0, count);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  std::atomic<std::int64_t> next{0};
  OnTeam(threads, [&] {
    for (std::int64_t i = next++; i < ranges; i = next++) {
      try {
        work(count * i / ranges, count * (i + 1) / ranges);
      } catch (...) {
        std::lock_guard const lock{mutex};
        failure = std::current_exception();
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sapwood::runtime
