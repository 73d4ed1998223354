#include "objective/links.cuh"
#include "predict/walk.h"
#include "primitives/category_set.h"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

constexpr int kTreesInFlight = 4;

struct WalkShape {
  bool tiled;  ///< The block's rows are copied to shared memory.
  int row_bits;
  int threads;
  std::size_t shared_bytes;
};

WalkShape ShapeOfWalk(runtime::Limits const& limits, int trees, Chunk const& chunk) {
  // A usual block has a thread for each row. Wider rows get fewer to a block. Once those are down
  // to a wave's worth the tile may take all of shared memory, and the block has the most threads.
  constexpr int kUsualRowBits = 8;
  constexpr int kUsualThreads = 1 << kUsualRowBits;
  constexpr std::size_t kUsualTileBytes = 36 << 10;
  constexpr int kWaveRowBits = 5;
  constexpr int kLeastBlocksPerProcessor = 2;
  constexpr int kTypicalDepth = 6;
  constexpr int kValuesPerSector = 8;
  std::size_t const row_bytes = sizeof(float) * (chunk.columns | 1);
  std::size_t const room = limits.shared_bytes - sizeof(float) * kTreesInFlight * kMaxBlockThreads;
  // Without a tile each step fetches a whole sector for one value.
  bool const tiled =
      row_bytes <= room && std::int64_t{trees} * kTypicalDepth * kValuesPerSector >= chunk.columns;

  int row_bits = kUsualRowBits;
  while (tiled && row_bytes << row_bits > (row_bits > kWaveRowBits ? kUsualTileBytes : room)) {
    --row_bits;
  }
  int threads = tiled && row_bytes << row_bits > kUsualTileBytes ? kMaxBlockThreads : kUsualThreads;
  while (row_bits > 0 && chunk.rows >> row_bits < kLeastBlocksPerProcessor * limits.processors &&
         kTreesInFlight * (threads >> row_bits) < trees) {
    --row_bits;
  }
  // Processors that would be idle take a share of the loads.
  while (row_bits > 0 && chunk.rows >> (row_bits - 1) <= limits.processors &&
         threads >> row_bits < trees) {
    --row_bits;
  }
  std::size_t const leaf_bytes = sizeof(float) * kTreesInFlight * threads;
  return {tiled, row_bits, threads, leaf_bytes + (tiled ? row_bytes << row_bits : 0)};
}

/// A block owns `1 << row_bits` rows, and spreads each row's trees over the rest of its threads:
/// so one row, or a few very wide ones, still keep it busy. After each batch of trees, one thread
/// per row and output adds their leaves in tree order, which gives the CPU predictor's very bits.
template <bool kTiled>
struct Walk {
  static constexpr int kThreads = kMaxBlockThreads;
  Walking w;
  Chunk chunk;
  float* out;
  int row_bits;

  /// Odd, so that rows which read one column meet different banks.
  [[nodiscard]] SAPWOOD_HOST_DEVICE int TileStride() const {
    return kTiled ? chunk.columns | 1 : 0;
  }

  [[nodiscard]] SAPWOOD_DEVICE bool InSet(FlatNode const& node, int tree, float x) const {
    return CategoryGoesRight(
        w.forest.categories + w.forest.trees[tree].first_category_word + node.Offset(), node.extra,
        x);
  }

  /// Starts on trees `first`, `first + stride` and so on.
  SAPWOOD_DEVICE void LoadRoots(int first, int stride, FlatNode const** roots,
                                FlatNode* nodes) const {
    SAPWOOD_UNROLL
    for (int k = 0; k < kTreesInFlight; ++k) {
      bool const exists = first + k * stride < w.end;
      roots[k] = w.forest.nodes + (exists ? w.forest.trees[first + k * stride].first_node : 0);
      nodes[k] = exists ? *roots[k] : FlatNode{};
    }
  }

  /// Leaves each of those trees' leaf in `nodes`.
  SAPWOOD_DEVICE void Descend(int first, int stride, float const* tile_row, std::int64_t row,
                              FlatNode const* const* roots, FlatNode* nodes) const {
    // Only categories branch. Loads on either side of a branch would wait for each other.
    for (bool moving = true; moving;) {
      float x[kTreesInFlight];
      bool right[kTreesInFlight];
      std::uint32_t flags = 0;
      SAPWOOD_UNROLL
      for (int k = 0; k < kTreesInFlight; ++k) {
        x[k] = kTiled ? tile_row[nodes[k].Column()] : chunk.At(row, nodes[k].Column());
        right[k] = IsNaN(x[k]) ? !nodes[k].DefaultLeft() : !(x[k] < nodes[k].value);
        flags |= nodes[k].column_and_flags;
      }
      if ((flags & FlatNode::kCategorical) != 0) {
        SAPWOOD_UNROLL
        for (int k = 0; k < kTreesInFlight; ++k) {
          if (nodes[k].Categorical() && !IsNaN(x[k]))
            right[k] = InSet(nodes[k], first + k * stride, x[k]);
        }
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kTreesInFlight; ++k) {
        if (nodes[k].left != 0) nodes[k] = roots[k][nodes[k].left + (right[k] ? 1 : 0)];
      }
      std::uint32_t lefts = 0;
      SAPWOOD_UNROLL
      for (int k = 0; k < kTreesInFlight; ++k) lefts |= nodes[k].left;
      moving = lefts != 0;
    }
  }

  /// Reads a run of values at once, so that each add waits only for the one before.
  SAPWOOD_DEVICE static float AddInOrder(float sum, float const* values, int count, int stride) {
    constexpr int kRun = 16;
    // A lone row's leaves start the shared memory, and their sum is much of its time.
    for (; stride == 1 && count >= 2 * kRun; count -= 2 * kRun, values += 2 * kRun) {
      struct alignas(16) Run {
        float values[2 * kRun];
      } const run = *reinterpret_cast<Run const*>(values);
      SAPWOOD_UNROLL
      for (float const value : run.values) sum += value;
    }
    for (; count >= kRun; count -= kRun, values += kRun * stride) {
      float run[kRun];
      SAPWOOD_UNROLL
      for (int k = 0; k < kRun; ++k) run[k] = values[k * stride];
      SAPWOOD_UNROLL
      for (float const value : run) sum += value;
    }
    for (int k = 0; k < count; ++k) sum += values[k * stride];
    return sum;
  }

  [[nodiscard]] SAPWOOD_DEVICE float Base(int output) const {
    return w.base.by_output == nullptr ? w.base.value : w.base.by_output[output];
  }

  /// Adds what these trees give to one output of a row.
  SAPWOOD_DEVICE float AddTrees(float sum, int first_tree, int trees, float const* row_leaves,
                                int output) const {
    int const outputs = w.forest.outputs;
    if (w.forest.in_turn && w.weights == nullptr) {
      int const first = (output + outputs - first_tree % outputs) % outputs;
      return AddInOrder(sum, row_leaves + (first << row_bits), DivideUp(trees - first, outputs),
                        outputs << row_bits);
    }
    for (int k = 0; k < trees; ++k) {
      WalkTree const tree = w.forest.trees[first_tree + k];
      float value = row_leaves[k << row_bits];
      if (tree.output < 0) {
        value =
            w.forest.leaf_vectors[tree.first_leaf_value + BitCast<std::uint32_t>(value) + output];
      }
      if (w.weights != nullptr) value = RoundedProduct(value, w.weights[first_tree + k]);
      if (tree.output < 0 || tree.output == output) sum += value;
    }
    return sum;
  }

  /// With few rows each trip to memory counts, so a lone output also gets its link here.
  SAPWOOD_DEVICE void AddLeaves(int first_tree, int trees, float const* leaves,
                                std::int64_t first_row, int rows) const {
    int const outputs = w.forest.outputs;
    for (int i = ThreadIndex(); i < rows * outputs; i += BlockSize()) {
      int const row = outputs == 1 ? i : i / outputs;
      int const output = i - row * outputs;
      float* margin = out + first_row * outputs + i;
      float sum = w.starts && first_tree == w.begin ? Base(output) : *margin;
      sum = AddTrees(sum, first_tree, trees, leaves + row, output);
      if (outputs == 1 && first_tree + trees == w.end) ApplyLink(w.link, 1, &sum);
      *margin = sum;
    }
  }

  /// A block of wide rows has a processor to itself, so it needs many loads in flight.
  SAPWOOD_DEVICE void LoadTile(std::int64_t first_row, int rows, float* tile) const {
    if (rows == 1) {
      for (int i = ThreadIndex(); i < chunk.columns; i += BlockSize())
        tile[i] = chunk.At(first_row, i);
      return;
    }
    constexpr int kLoadsInFlight = 8;
    int const bands = DivideUp(rows, kLoadsInFlight);
    for (int i = ThreadIndex(); i < bands * chunk.columns; i += BlockSize()) {
      int const first = i / chunk.columns * kLoadsInFlight;
      int const column = i % chunk.columns;
      float values[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k)
        values[k] = chunk.At(first_row + Min(first + k, rows - 1), column);
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (first + k < rows) tile[(first + k) * TileStride() + column] = values[k];
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    auto* leaves = SharedMemory<float>();
    float* tile = leaves + kTreesInFlight * BlockSize();
    std::int64_t const first_row = BlockIndex() << row_bits;
    auto const rows = static_cast<int>(Min<std::int64_t>(1 << row_bits, chunk.rows - first_row));
    int const outputs = w.forest.outputs;
    if (w.starts && w.begin == w.end) {
      for (int i = ThreadIndex(); i < rows * outputs; i += BlockSize()) {
        out[first_row * outputs + i] = Base(i % outputs);
      }
      SyncBlock();  // The margins are started.
    }
    int const row = ThreadIndex() & ((1 << row_bits) - 1);
    int const spread = BlockSize() >> row_bits;
    for (int batch = w.begin; batch < w.end; batch += kTreesInFlight * spread) {
      int const first = batch + (ThreadIndex() >> row_bits);
      FlatNode const* roots[kTreesInFlight];
      FlatNode nodes[kTreesInFlight];
      LoadRoots(first, spread, roots, nodes);
      if (kTiled && batch == w.begin) {  // While the roots are on their way.
        LoadTile(first_row, rows, tile);
        SyncBlock();  // The tile is loaded.
      }
      if (row < rows) {
        Descend(first, spread, tile + row * TileStride(), first_row + row, roots, nodes);
        SAPWOOD_UNROLL
        for (int k = 0; k < kTreesInFlight; ++k) {
          leaves[k * BlockSize() + ThreadIndex()] = nodes[k].value;
          int const tree = first + k * spread;
          if (!w.leaf_numbers || tree >= w.end) continue;
          out[(first_row + row) * (w.end - w.begin) + tree - w.begin] =
              static_cast<float>(nodes[k].extra);
        }
      }
      if (w.leaf_numbers) continue;
      SyncBlock();  // The leaves are written.
      AddLeaves(batch, Min(kTreesInFlight * spread, w.end - batch), leaves, first_row, rows);
      SyncBlock();  // And have been read.
    }
    if (ThreadIndex() < rows && (outputs > 1 || w.begin == w.end)) {
      ApplyLink(w.link, outputs, out + (first_row + row) * outputs);
    }
  }
};

}  // namespace

void WalkTrees(Walking const& walking, Chunk const& chunk, float* out) {
  if (walking.begin == walking.end && !walking.starts && walking.link == Link::kIdentity) return;
  auto const [tiled, row_bits, threads, shared_bytes] =
      ShapeOfWalk(runtime::CurrentLimits(), walking.end - walking.begin, chunk);
  std::int64_t const blocks = DivideUp(chunk.rows, 1 << row_bits);
  if (tiled) {
    Launch(Walk<true>{walking, chunk, out, row_bits}, blocks, shared_bytes, threads);
  } else {
    Launch(Walk<false>{walking, chunk, out, row_bits}, blocks, shared_bytes, threads);
  }
}

}  // namespace sapwood
