// How the work of building histograms is shared among blocks.
#pragma once

#include "grow/state.h"
#include "runtime/kernel.cuh"
#include "sapwood/test_setting.h"

namespace sapwood {

inline constexpr int kMostBuildThreads = 1024;
/// The shared memory in which a block adds.
inline constexpr std::size_t kAccumulatorsBytes = 64 << 10;

/// The slots of a dense row that one block adds up: as many as it has accumulators for.
SAPWOOD_DEVICE int GroupBytes() { return HasWideSharedAtomics() ? kStripBytes : 2 * kStripBytes; }

SAPWOOD_DEVICE std::uint32_t Groups(BinsView const& bins) {
  return bins.dense == nullptr ? 1 : DivideUp(bins.row_bytes, GroupBytes());
}

struct BuildGrid {
  BuildGrid(GrowView const& g, Pass const& pass) {
    // Well past any GPU's cache. Pacing saved a tenth of a fit on rows of one strip, where a row is
    // a small part of what memory fetches for it, and cost 7% on rows of two.
    constexpr std::int64_t kPacedFromBytes = 100 << 20;
    constexpr std::int64_t kLeastBlocksPerNode = 4;
    bool const large = g.bins.RowsHere() * g.bins.row_bytes >=
                       TestSetting("_SAPWOOD_PACED_FROM_BYTES", kPacedFromBytes);
    paced = large && g.bins.row_bytes == kStripBytes;
    // Two blocks of half the size have twice the accumulators to flush. But they share out many
    // nodes more evenly, and one works while the other waits.
    auto const& limits = runtime::CurrentLimits();
    std::int64_t const per_node = Max(1U, g.bins.row_bytes / (2 * kStripBytes)) * g.targets;
    bool const halves =
        limits.shared_bytes >= 2 * kAccumulatorsBytes &&
        (large || kLeastBlocksPerNode * per_node * pass.max_jobs > limits.processors);
    blocks = limits.processors * (halves ? 2 : 1);
    threads = Min(kMostBuildThreads, limits.threads_per_processor) / (halves ? 2 : 1);
  }

  std::uint32_t blocks;
  int threads;
  bool paced;  ///< Blocks keep in step, if they can all run at once.
};

}  // namespace sapwood
