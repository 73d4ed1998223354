// Host threads.
#pragma once

#include <cstdint>
#include <functional>

namespace sapwood::runtime {

/// OpenMP's `GOMP_parallel`: calls `work(data)` on each of a team of threads, this one included.
using StartTeam = void (*)(void (*work)(void*), void* data, unsigned threads, unsigned flags);

/// Has this library's loops run on another OpenMP runtime's threads, or with null on its own.
/// XGBoost's wheels bring a private runtime. Idle threads spin for milliseconds, so with two sets
/// on the same cores each loop that follows one of the other's waits for a time slice.
void UseTeam(StartTeam team);
StartTeam TeamInUse();

/// Calls `work(begin, end)` on ranges that cover [0, count), of at least `grain` items where there
/// are that many. Rethrows an exception from any of them.
void ParallelFor(std::int64_t count, std::int64_t grain, int threads,
                 std::function<void(std::int64_t, std::int64_t)> const& work,
                 int ranges_per_thread = 4);

/// For items of some microseconds each, where waiting for the last range is much of the time.
inline constexpr int kManyRanges = 16;

}  // namespace sapwood::runtime
