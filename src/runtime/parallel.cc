#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>

namespace sapwood::runtime {

void ParallelFor(std::int64_t count, std::int64_t grain, int threads,
                 std::function<void(std::int64_t, std::int64_t)> const& work,
                 int ranges_per_thread) {
  std::int64_t const ranges =
      std::min(count / std::max<std::int64_t>(grain, 1), std::int64_t{threads} * ranges_per_thread);
  if (threads <= 1 || ranges <= 1) {
    if (count > 0) work(0, count);
    return;
  }
  std::exception_ptr failure;
  std::atomic<std::int64_t> next{0};
  auto const take_ranges = [&] {
    for (std::int64_t i = next++; i < ranges; i = next++) {
      try {
        work(count * i / ranges, count * (i + 1) / ranges);
      } catch (...) {
#pragma omp critical(sapwood_failure)
        failure = std::current_exception();
      }
    }
  };
  // OpenMP, because XGBoost's own threads are already there.
#pragma omp parallel num_threads(threads)
  take_ranges();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sapwood::runtime
