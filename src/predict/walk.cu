#include "objective/links.cuh"
#include "predict/walk.h"
#include "primitives/category_set.h"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

constexpr int kTreesInFlight = 4;

/// A block owns `1 << row_bits` rows, and spreads each row's trees over the rest of its threads:
/// so one row, or a few very wide ones, still keep it busy. After each batch of trees, one thread
/// per row and output adds their leaves in tree order, which gives the CPU predictor's very bits.
template <bool kTiled>
struct Walk {
  static constexpr int kThreads = 1024;
  Walking w;
  Chunk chunk;
  float* out;
  int row_bits;

  /// Odd, so that rows which read one column meet different banks.
  [[nodiscard]] SAPWOOD_HOST_DEVICE int TileStride() const {
    return kTiled ? chunk.columns | 1 : 0;
  }

  [[nodiscard]] SAPWOOD_DEVICE bool GoesRight(FlatNode const& node, int tree, float x) const {
    if (IsNaN(x)) return !node.DefaultLeft();
    if (!node.Categorical()) return !(x < node.value);
    return CategoryGoesRight(
        w.forest.categories + w.forest.trees[tree].first_category_word + node.Offset(), node.extra,
        x);
  }

  /// Walks trees `first`, `first + stride` and so on, and leaves each one's leaf in `nodes`.
  SAPWOOD_DEVICE void Descend(int first, int stride, float const* tile_row, std::int64_t row,
                              FlatNode* nodes) const {
    FlatNode const* roots[kTreesInFlight];
    SAPWOOD_UNROLL
    for (int k = 0; k < kTreesInFlight; ++k) {
      bool const exists = first + k * stride < w.end;
      roots[k] = w.forest.nodes + (exists ? w.forest.trees[first + k * stride].first_node : 0);
      nodes[k] = exists ? *roots[k] : FlatNode{};
    }
    for (bool moving = true; moving;) {
      moving = false;
      float x[kTreesInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kTreesInFlight; ++k) {
        x[k] = kTiled ? tile_row[nodes[k].Column()] : chunk.At(row, nodes[k].Column());
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kTreesInFlight; ++k) {
        if (nodes[k].left == 0) continue;
        nodes[k] =
            roots[k][nodes[k].left + (GoesRight(nodes[k], first + k * stride, x[k]) ? 1 : 0)];
        moving = true;
      }
    }
  }

  /// Reads a run of values at once, so that each add waits only for the one before.
  SAPWOOD_DEVICE static float AddInOrder(float sum, float const* values, int count, int stride) {
    constexpr int kRun = 16;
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

  SAPWOOD_DEVICE void AddLeaves(int first_tree, int trees, float const* leaves,
                                std::int64_t first_row, int rows) const {
    int const outputs = w.forest.outputs;
    for (int i = ThreadIndex(); i < rows * outputs; i += BlockSize()) {
      int const row = outputs == 1 ? i : i / outputs;
      int const output = i - row * outputs;
      float sum = out[first_row * outputs + i];
      if (w.forest.in_turn && w.weights == nullptr) {
        int const first = (output + outputs - first_tree % outputs) % outputs;
        out[first_row * outputs + i] =
            AddInOrder(sum, leaves + (first << row_bits) + row, DivideUp(trees - first, outputs),
                       outputs << row_bits);
        continue;
      }
      for (int k = 0; k < trees; ++k) {
        WalkTree const tree = w.forest.trees[first_tree + k];
        float value = leaves[(k << row_bits) + row];
        if (tree.output < 0) {
          value =
              w.forest.leaf_vectors[tree.first_leaf_value + BitCast<std::uint32_t>(value) + output];
        }
        if (w.weights != nullptr) value = RoundedProduct(value, w.weights[first_tree + k]);
        if (tree.output < 0 || tree.output == output) sum += value;
      }
      out[first_row * outputs + i] = sum;
    }
  }

  /// A block of wide rows has a processor to itself, so it needs many loads in flight.
  SAPWOOD_DEVICE void LoadTile(std::int64_t first_row, int rows, float* tile) const {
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
    for (int i = ThreadIndex(); w.starts && i < rows * outputs; i += BlockSize()) {
      out[first_row * outputs + i] =
          w.base.by_output == nullptr ? w.base.value : w.base.by_output[i % outputs];
    }
    if constexpr (kTiled) LoadTile(first_row, rows, tile);
    SyncBlock();  // The margins are started, and the tile loaded.
    int const row = ThreadIndex() & ((1 << row_bits) - 1);
    int const spread = BlockSize() >> row_bits;
    for (int batch = w.begin; batch < w.end; batch += kTreesInFlight * spread) {
      int const first = batch + (ThreadIndex() >> row_bits);
      if (row < rows) {
        FlatNode nodes[kTreesInFlight];
        Descend(first, spread, tile + row * TileStride(), first_row + row, nodes);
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
    if (ThreadIndex() < rows) ApplyLink(w.link, outputs, out + (first_row + row) * outputs);
  }
};

}  // namespace

void WalkTrees(Walking const& walking, Chunk const& chunk, float* out) {
  if (walking.begin == walking.end && !walking.starts && walking.link == Link::kIdentity) return;
  constexpr int kUsualRowBits = 8;
  constexpr int kWaveRowBits = 5;
  constexpr std::size_t kUsualTileBytes = 36 << 10;
  constexpr int kTypicalDepth = 6;
  constexpr int kValuesPerSector = 8;
  auto const& limits = runtime::CurrentLimits();
  int const trees = walking.end - walking.begin;
  std::size_t const row_bytes = sizeof(float) * (chunk.columns | 1);
  std::size_t const room =
      limits.shared_bytes - sizeof(float) * kTreesInFlight * Walk<true>::kThreads;
  // Without a tile each step fetches a whole sector for one value.
  bool const tiled =
      row_bytes <= room && std::int64_t{trees} * kTypicalDepth * kValuesPerSector >= chunk.columns;

  int row_bits = kUsualRowBits;
  while (tiled && row_bytes << row_bits > (row_bits > kWaveRowBits ? kUsualTileBytes : room)) {
    --row_bits;
  }
  int threads = tiled && row_bytes << row_bits > kUsualTileBytes ? Walk<true>::kThreads : 256;
  while (row_bits > 0 && chunk.rows >> row_bits < 2 * limits.processors &&
         kTreesInFlight * (threads >> row_bits) < trees) {
    --row_bits;
  }
  std::int64_t const blocks = DivideUp(chunk.rows, 1 << row_bits);
  std::size_t const leaf_bytes = sizeof(float) * kTreesInFlight * threads;
  if (tiled) {
    Launch(Walk<true>{walking, chunk, out, row_bits}, blocks, leaf_bytes + (row_bytes << row_bits),
           threads);
  } else {
    Launch(Walk<false>{walking, chunk, out, row_bits}, blocks, leaf_bytes, threads);
  }
}

}  // namespace sapwood
