// How the work of building histograms is shared among blocks, and all the tuning of that.
#pragma once

#include "grow/state.h"
#include "runtime/kernel.cuh"
#include "sapwood/test_setting.h"

namespace sapwood {

/// A processor's threads make one block, or this many smaller ones. Those have more accumulators to
/// flush. But they share out many nodes more evenly, and one works while another waits.
inline constexpr int kMostBuildThreads = 1024;
inline constexpr int kMostBuildBlocksPerProcessor = 2;
/// The smaller blocks are used once there would be fewer large ones than this for each node.
inline constexpr std::int64_t kLeastBlocksPerNode = 4;
/// The shared memory in which a block adds.
inline constexpr std::size_t kAccumulatorsBytes = 64 << 10;
/// Clearing and flushing a block's accumulators costs about as much as adding this many rows.
inline constexpr std::uint32_t kLeastPieceRows = 1024;
/// With more nodes than blocks, pieces are cut this much finer, to even out the blocks' loads.
inline constexpr int kPiecesPerBlock = 4;
/// Well past any GPU's cache. Pacing saved a tenth of a fit on rows of one strip, where a row is a
/// small share of what memory fetches for it, and cost 7% on rows of two.
inline constexpr std::int64_t kPacedFromBytes = 100 << 20;
/// As many lanes share a sparse row as it has entries on average, up to 2 to this power.
inline constexpr int kMostSparseTeamBits = 5;

/// The slots of a dense row that one block adds up: as many as it has accumulators for.
SAPWOOD_DEVICE int GroupBytes() { return HasWideSharedAtomics() ? kStripBytes : 2 * kStripBytes; }

SAPWOOD_DEVICE std::uint32_t Groups(BinsView const& bins) {
  return bins.dense == nullptr ? 1 : DivideUp(bins.row_bytes, GroupBytes());
}

struct BuildGrid {
  BuildGrid(runtime::Limits const& limits, GrowView const& g, Pass const& pass) {
    bool const large = g.bins.RowsHere() * g.bins.row_bytes >=
                       TestSetting("_SAPWOOD_PACED_FROM_BYTES", kPacedFromBytes);
    paced = large && g.bins.row_bytes == kStripBytes;
    std::int64_t const per_node = Max(1U, g.bins.row_bytes / (2 * kStripBytes)) * g.targets;
    bool const smaller =
        limits.shared_bytes >= kMostBuildBlocksPerProcessor * kAccumulatorsBytes &&
        (large || kLeastBlocksPerNode * per_node * pass.max_jobs > limits.processors);
    int const per_processor = smaller ? kMostBuildBlocksPerProcessor : 1;
    blocks = limits.processors * per_processor;
    threads = Min(kMostBuildThreads, limits.threads_per_processor) / per_processor;
  }

  std::uint32_t blocks;
  int threads;
  bool paced;  ///< Blocks keep in step, if they can all run at once.
};

}  // namespace sapwood
