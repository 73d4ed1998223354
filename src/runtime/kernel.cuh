// The device's side of a backend.
//
// A kernel is a struct of its arguments with `kThreads` (the most threads in a block), an optional
// `kBlocksPerProcessor`, and `SAPWOOD_DEVICE void operator()() const`. Grids have one dimension.
// A wave is a warp or wavefront, and a lane one of its threads. Every lane of a wave must take part
// in `Shuffle`, `Ballot` and `SyncWave`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/context.h"
#include "runtime/portable.h"

namespace sapwood {

namespace runtime {
template <typename Kernel, typename = void>
inline constexpr int kBlocksPerProcessor = 1;
template <typename Kernel>
inline constexpr int
    kBlocksPerProcessor<Kernel, std::void_t<decltype(Kernel::kBlocksPerProcessor)>> =
        Kernel::kBlocksPerProcessor;
}  // namespace runtime

}  // namespace sapwood

#if defined(SAPWOOD_BACKEND_EMULATOR)
#include "runtime/emulator/intrinsics.h"
#else
#include "runtime/vendor_intrinsics.cuh"
#endif

namespace sapwood {

SAPWOOD_DEVICE int Lane() { return ThreadIndex() & (WaveSize() - 1); }
SAPWOOD_DEVICE int WaveIndex() {
  return SameInWave(static_cast<unsigned>(ThreadIndex()) / WaveSize());
}
SAPWOOD_DEVICE int WaveCount() { return static_cast<unsigned>(BlockSize()) / WaveSize(); }
SAPWOOD_DEVICE std::int64_t GridThread() { return BlockIndex() * BlockSize() + ThreadIndex(); }
SAPWOOD_DEVICE std::int64_t GridSize() { return BlockCount() * BlockSize(); }

/// Queues `kernel`. An empty grid does nothing.
template <typename Kernel>
void Launch(Kernel const& kernel, std::int64_t blocks, std::size_t shared_bytes = 0,
            int threads = Kernel::kThreads) {
  if (blocks == 0) return;
  runtime::Start(kernel, runtime::CheckedGrid(blocks, shared_bytes), threads, shared_bytes);
}

/// Blocks for a kernel that strides over `items`, `per_block` at a time: few enough that all are
/// resident at once.
template <typename Kernel>
std::int64_t ResidentBlocks(std::int64_t items, std::int64_t per_block = Kernel::kThreads) {
  auto const& limits = runtime::CurrentLimits();
  int const resident = Max(1, limits.threads_per_processor / Kernel::kThreads) * limits.processors;
  return Min<std::int64_t>(DivideUp(items, per_block), resident);
}

}  // namespace sapwood
