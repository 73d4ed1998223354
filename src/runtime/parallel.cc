#include "runtime/parallel.h"

#include <algorithm>
#include <exception>

namespace sapwood::runtime {

void ParallelFor(std::int64_t count, std::int64_t grain, int threads,
                 std::function<void(std::int64_t, std::int64_t)> const& work) {
  constexpr std::int64_t kRangesPerThread = 4;
  std::int64_t const ranges =
      std::min(count / std::max<std::int64_t>(grain, 1), threads * kRangesPerThread);
  if (threads <= 1 || ranges <= 1) {
    if (count > 0) work(0, count);
    return;
  }
  std::exception_ptr failure;
  // OpenMP, because XGBoost's own threads are already there.
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (std::int64_t i = 0; i < ranges; ++i) {
    try {
      work(count * i / ranges, count * (i + 1) / ranges);
    } catch (...) {
#pragma omp critical(sapwood_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sapwood::runtime
