// The predictor for many rows: trees padded to heaps of one-word nodes, walked without a branch.
//
// A row's values are replaced by 16-bit codes, their ranks among the model's thresholds, so that a
// node fits in a word: the least code that goes right in its upper half, and in its lower the plane
// to read. A plane is one code for each of a block's rows. Each column has two planes, which differ
// only in that a missing value is the lowest code in the first and the highest in the second: so
// the choice of plane is the default direction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "forest/forest.h"
#include "runtime/buffer.h"
#include "table/chunk.h"

namespace sapwood {

/// Trees walked side by side. Each output's trees are padded to a multiple of this.
inline constexpr int kHeapsPerGroup = 4;
/// Marks a node whose upper half is where its set starts, counted from its tree's first set.
inline constexpr std::uint32_t kHeapCategorical = 0x8000;

struct HeapTuning {
  /// Heaps need a row for each thread, and enough steps to repay coding each column. With 28
  /// columns, 20 trees of depth 16 gain a sixth from them.
  static constexpr std::int64_t kLeastRowsPerProcessor = 64;
  static constexpr double kLeastStepsPerColumn = 10;
  /// Making heaps costs about as much per node as they save on this many steps of a walk.
  static constexpr double kStepsSavedPerNode = 2000;

  /// A heap holds whole trees of up to `kAlwaysWholeDepth` levels, and up to `kMaxDepth` if that is
  /// at most `kSpareLevels` more than an average tree would fill.
  static constexpr int kAlwaysWholeDepth = 8;
  static constexpr int kSpareLevels = 2;
  static constexpr int kMaxDepth = 12;
  /// Above this a heap that still needs tails costs more to load than it saves.
  static constexpr int kMaxTailedDepth = 10;
  static constexpr std::size_t kLoadBytes = 16 << 10;  ///< Of heaps, in shared memory at once.

  /// Two such blocks share a processor's registers, and one walks while the other loads.
  static constexpr int kUsualBlockRows = 640;
  static constexpr int kTailedBlockRows = 512;  ///< Following tails takes more registers.
  static constexpr int kLeastBlockRows = 256;
};

struct HeapColumn {
  std::uint32_t first_threshold;
  std::uint32_t thresholds;
  /// Nonzero for a categorical column, whose codes are: categories below this, then one for any
  /// other value, then one for a missing value.
  std::uint32_t categories;
};

/// Where a heap ends, an exit is a leaf's value, or this plus the number of a tail. So links are
/// the negative NaNs, and a leaf that is NaN is stored as a positive one. Tail 0 is all zeros.
inline constexpr std::uint32_t kNoLink = 0xff800000;

/// Trees deeper than their heaps go on through these, two levels to one sector of memory.
struct alignas(32) Tail {
  Words4 splits;  ///< A heap, from word 1.
  Words4 exits;
};

struct HeapView {
  /// 2 << depth words a tree: where its sets start, its splits from word 1, then its exits.
  std::uint32_t const* heaps;
  std::int32_t const* group_outputs;
  HeapColumn const* columns;
  float const* thresholds;
  std::uint32_t const* sets;
  Tail const* tails;
  int column_count;
  int groups;
  int depth;
  int outputs;
  int groups_per_load;  ///< How many are in shared memory at once.
  int block_rows;

  [[nodiscard]] SAPWOOD_HOST_DEVICE int GroupWords() const { return kHeapsPerGroup * (2 << depth); }
  [[nodiscard]] std::size_t SharedBytes() const {
    return sizeof(std::uint32_t) * (groups_per_load * GroupWords() + column_count * block_rows);
  }
};

class HeapForest {
 public:
  /// Null if these trees do not suit: vector leaves, or too many columns, thresholds or tails.
  static std::unique_ptr<HeapForest> Make(Forest const& forest, TreeRange const& range,
                                          int threads);

  [[nodiscard]] HeapView const& View() const { return view_; }

 private:
  HeapView view_{};
  Buffer<std::uint32_t> heaps_;
  Buffer<std::int32_t> group_outputs_;
  Buffer<HeapColumn> columns_;
  Buffer<float> thresholds_;
  Buffer<std::uint32_t> sets_;
  Buffer<Tail> tails_;
};

void WalkHeaps(HeapView const& heaps, Chunk const& chunk, float* margins);

}  // namespace sapwood
