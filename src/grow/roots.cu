#include "grow/filter.h"
#include "grow/fixed_point.cuh"
#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/reduce.cuh"

namespace sapwood {
namespace {

/// One block resets the state. With bad gradients it leaves no job, and nothing grows.
struct Plant {
  static constexpr int kThreads = 256;
  GrowView g;
  Planting planting;

  SAPWOOD_DEVICE void operator()() const {
    bool const sampled = g.sample.fraction < 1;
    for (int tree = ThreadIndex(); tree < g.trees; tree += kThreads) {
      int const index = planting.first_tree + tree;
      std::uint64_t const key = Draw(planting.seed, index);
      g.tree_states[tree] = {key, index / planting.trees_per_column, 0};
      Node root{};
      root.key = Draw(key, kForNodes);
      root.list_origin = tree * g.bins.rows;
      root.list_step = sampled ? 1 : 0;
      root.rows = sampled ? 0 : static_cast<std::uint32_t>(g.bins.rows);
      root.tree = root.slot = tree;
      root.parent = root.rank = -1;
      g.nodes[tree] = root;
      g.routes[tree] = {};
      for (int t = 0; t < g.targets; ++t) g.Targets(tree)[t] = {{}, {}, 0, -Infinity(), Infinity()};
      planting.jobs[tree] = tree;
    }
    for (std::uint32_t slot = ThreadIndex(); slot < g.kept_slots; slot += kThreads) {
      g.free_slots[slot] = static_cast<std::int32_t>(slot);
    }
    if (ThreadIndex() != 0) return;
    Control& control = *g.control;
    auto const trees = static_cast<std::uint32_t>(g.trees);
    control.levels[0] = {0, 0, trees, {control.bad_gradients != 0 ? 0 : trees, 0, 0}};
    control.free_head = trees;
    control.free_tail = control.free_limit = g.kept_slots;
  }
};

/// A block lists the sampled rows of one tile for one tree.
struct ListRoots {
  static constexpr int kThreads = 256;
  static constexpr int kRowsPerThread = 16;
  struct Shared {
    WaveTotals<std::uint32_t> totals;
    std::uint32_t start;
  };
  GrowView g;

  SAPWOOD_DEVICE void operator()() const {
    auto& shared = *SharedMemory<Shared>();
    auto const tree = static_cast<int>(BlockIndex() % g.trees);
    RowChooser const chooser{g, tree};
    std::int64_t const first = (BlockIndex() / g.trees * kThreads + ThreadIndex()) * kRowsPerThread;
    std::uint32_t kept = 0;
    for (int k = 0; k < kRowsPerThread && first + k < g.bins.rows; ++k) {
      kept |= (chooser.Keeps(first + k) ? 1U : 0U) << k;
    }
    auto const [before, total] =
        BlockScan(static_cast<std::uint32_t>(CountOnes(kept)), 0U, Plus{}, &shared.totals);
    if (ThreadIndex() == 0) shared.start = AtomicAdd(&g.nodes[tree].rows, total);
    SyncBlock();  // The tile has its place in the list.
    std::uint32_t* out = g.list + tree * g.bins.rows + shared.start + before;
    for (; kept != 0; kept &= kept - 1)
      *out++ = static_cast<std::uint32_t>(first + LowestOne(kept));
  }
};

/// A block sums one target of one tree over every so many rows.
struct AddRoots {
  static constexpr int kThreads = 512;
  static constexpr int kLoadsInFlight = 4;
  GrowView g;

  SAPWOOD_DEVICE void operator()() const {
    if (g.control->bad_gradients != 0) return;
    int const sums = g.trees * g.targets;
    auto const which = static_cast<int>(BlockIndex() % sums);
    int const tree = which / g.targets;
    int const column = g.tree_states[tree].column + which % g.targets;
    RowChooser const chooser{g, tree};
    Scale const scale = g.gradients.scales[column];
    std::int64_t const step = GridSize() / sums;
    Sum sum{};
    for (std::int64_t row = BlockIndex() / sums * kThreads + ThreadIndex(); row < g.bins.rows;
         row += kLoadsInFlight * step) {
      Gradient loaded[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        std::int64_t const at = row + k * step;
        loaded[k] = at < g.bins.rows && chooser.Keeps(at) ? g.gradients.At(at, column) : Gradient{};
      }
      SAPWOOD_UNROLL
      for (Gradient const& value : loaded) sum = sum + ToFixed(value, scale);
    }
    sum = BlockReduce(sum, Plus{}, SharedMemory<WaveTotals<Sum>>());
    if (ThreadIndex() == 0) AtomicAdd(&g.node_targets[which].sum, sum);
  }
};

/// A thread owns a root.
struct WeighRoots {
  static constexpr int kThreads = 64;
  GrowView g;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const tree = GridThread();
    if (tree >= g.trees) return;
    double gain = 0;
    for (int t = 0; t < g.targets; ++t) {
      NodeTarget& target = g.Targets(tree)[t];
      Stats const stats = ToStats(target.sum, g.gradients.scales[g.tree_states[tree].column + t]);
      target.weight = static_cast<float>(BestWeight(g.rules, stats));
      gain += GainAt(g.rules, stats, target.weight);
    }
    g.nodes[tree].own_gain = gain;
  }
};

}  // namespace

void PlantRoots(GrowView const& g, Planting const& planting) { Launch(Plant{g, planting}, 1); }

void SumRoots(GrowView const& g) {
  if (g.sample.fraction < 1) {
    Launch(ListRoots{g},
           g.trees * DivideUp(g.bins.rows, ListRoots::kThreads * ListRoots::kRowsPerThread),
           sizeof(ListRoots::Shared));
  }
  int const sums = g.trees * g.targets;
  std::int64_t const blocks =
      ResidentBlocks<AddRoots>(g.bins.rows * sums, AddRoots::kThreads * AddRoots::kLoadsInFlight);
  Launch(AddRoots{g}, RoundUp(blocks, sums), sizeof(WaveTotals<Sum>));
  Launch(WeighRoots{g}, DivideUp(g.trees, WeighRoots::kThreads));
}

}  // namespace sapwood
