// Host threads.
#pragma once

#include <cstdint>
#include <functional>

namespace sapwood::runtime {

/// Calls `work(begin, end)` on ranges that cover [0, count), of at least `grain` items where there
/// are that many. Rethrows an exception from any of them.
void ParallelFor(std::int64_t count, std::int64_t grain, int threads,
                 std::function<void(std::int64_t, std::int64_t)> const& work,
                 int ranges_per_thread = 4);

/// For items of some microseconds each, where waiting for the last range is much of the time.
inline constexpr int kManyRanges = 16;

}  // namespace sapwood::runtime
