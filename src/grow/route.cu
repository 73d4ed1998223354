#include "grow/filter.h"
#include "grow/route.cuh"
#include "grow/stages.h"

namespace sapwood {
namespace {

/// Beyond this many nodes a tile has too few rows in each for shared counters to pay.
constexpr std::int64_t kMaxSharedCounters = 2048;
/// In rows per processor. Long tiles reserve less often, but need enough rows to fill the device
/// several times over. Short ones are best only if all of them run at once.
constexpr std::int64_t kShortUpToRows = 1 << 12;
constexpr std::int64_t kLongFromRows = 1 << 14;

/// A block owns one tile of rows in one tree. Rows never move: they are visited in order, so every
/// read is nearly contiguous, and only the numbers of those that will be read again are listed.
/// The block counts its rows per node, reserves that much of each list, and fills it in.
template <bool kOneSlotEach, int kRowsPerStep, int kSteps>
struct Partition {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;
  static constexpr int kTileRows = kThreads * kRowsPerStep * kSteps;
  static constexpr std::uint32_t kUnlisted = ~0U;
  GrowView g;
  int depth;
  std::uint32_t counters;

  SAPWOOD_DEVICE void operator()() const {
    Level const& level = g.control->levels[depth & 1];
    std::uint32_t const nodes = level.nodes;
    std::uint32_t const first_node = level.first_node;
    if (nodes == 0 && depth > 1) return;
    bool const in_shared = nodes <= counters;
    auto* starts = SharedMemory<std::int64_t>();
    auto* counts = reinterpret_cast<std::uint32_t*>(starts + counters);
    for (std::uint32_t i = ThreadIndex(); in_shared && i < nodes; i += kThreads) counts[i] = 0;
    SyncBlock();  // The counts are clear.

    auto const tree = static_cast<int>(BlockIndex() % g.trees);
    std::int64_t const first =
        g.bins.first_row + BlockIndex() / g.trees * kTileRows + ThreadIndex();
    RowChooser const chooser{g, tree};
    std::uint32_t tickets[kSteps * kRowsPerStep];  // counter << 16 | place in its run.
    SAPWOOD_UNROLL
    for (int s = 0; s < kSteps; ++s) {
      Step<kOneSlotEach, kRowsPerStep> const step{g, tree, depth == 1,
                                                  first + s * kRowsPerStep * kThreads, kThreads};
      SAPWOOD_UNROLL
      for (int k = 0; k < kRowsPerStep; ++k) {
        int const i = s * kRowsPerStep + k;
        std::int64_t const row = first + i * kThreads;
        tickets[i] = kUnlisted;
        if (row >= g.bins.end_row) continue;
        if (step.moved[k] || depth == 1) SetPosition(g, tree, row, step.node[k]);
        if (!step.listed[k] || !chooser.Keeps(row)) continue;
        if (in_shared) {
          std::uint32_t const counter = step.node[k] - first_node;
          tickets[i] = counter << 16 | AtomicAdd(counts + counter, 1U);
        } else {
          g.list[Reserve(step.node[k], 1)] = static_cast<std::uint32_t>(row);
        }
      }
    }
    if (!in_shared) return;
    SyncBlock();  // The counts are complete.
    for (std::uint32_t i = ThreadIndex(); i < nodes; i += kThreads) {
      if (counts[i] != 0) starts[i] = Reserve(first_node + i, counts[i]);
    }
    SyncBlock();  // Each run has its place.
    SAPWOOD_UNROLL
    for (int i = 0; i < kSteps * kRowsPerStep; ++i) {
      if (tickets[i] == kUnlisted) continue;
      g.list[starts[tickets[i] >> 16] + (tickets[i] & 0xffff)] =
          static_cast<std::uint32_t>(first + i * kThreads);
    }
  }

  /// Where the node's next `count` entries start, whichever way its list runs.
  [[nodiscard]] SAPWOOD_DEVICE std::int64_t Reserve(std::uint32_t id, std::uint32_t count) const {
    Node& node = g.nodes[id];
    std::int64_t const before = AtomicAdd(&node.rows, count);
    return node.list_origin + (node.list_step > 0 ? before : 1 - before - count);
  }
};

template <bool kOneSlotEach, int kRowsPerStep, int kSteps>
void LaunchPartition(GrowView const& g, int depth, std::int64_t max_nodes) {
  using Kernel = Partition<kOneSlotEach, kRowsPerStep, kSteps>;
  auto const counters = static_cast<std::uint32_t>(Min(max_nodes, kMaxSharedCounters));
  Launch(Kernel{g, depth, counters}, g.trees * DivideUp(g.bins.RowsHere(), Kernel::kTileRows),
         counters * (sizeof(std::int64_t) + sizeof(std::uint32_t)));
}

template <bool kOneSlotEach>
constexpr auto kShortTiles = LaunchPartition<kOneSlotEach, 4, 1>;
constexpr auto kMediumTiles = LaunchPartition<true, 8, 1>;
template <bool kOneSlotEach>
constexpr auto kLongTiles = LaunchPartition<kOneSlotEach, 4, 4>;

}  // namespace

void RouteRows(GrowView const& g, int depth, std::int64_t max_nodes) {
  std::int64_t const rows = g.trees * g.bins.RowsHere() / runtime::CurrentLimits().processors;
  auto* launch = g.one_slot_each ? kShortTiles<true> : kShortTiles<false>;
  if (rows > kShortUpToRows && g.one_slot_each) launch = kMediumTiles;
  if (rows >= kLongFromRows) launch = g.one_slot_each ? kLongTiles<true> : kLongTiles<false>;
  launch(g, depth, max_nodes);
}

}  // namespace sapwood
