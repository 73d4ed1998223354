#pragma once

#include <cstddef>
#include <cstdint>

#include "explain/program.h"
#include "sapwood/explainer.h"
#include "table/chunk.h"

namespace sapwood {

/// The rows of a block, which are called a tile. Row counts below are padded to a multiple of it.
inline constexpr int kShapRows = 128;

/// A run of steps that adds to one partial: a copy of the sums, so that several blocks can serve
/// the same rows. Sums are [partial][output][effect][row].
struct ShapTask {
  std::uint32_t first_step;
  std::uint32_t end_step;
  std::int32_t partial;
  std::int32_t output;  ///< The first of several, with vector leaves.
};

struct ShapWork {
  std::uint32_t const* steps;
  std::byte const* records;
  std::uint32_t const* sets;
  float const* leaf_vectors;
  std::int32_t const* pair_effects;
  ShapTask const* tasks;
  float const* values;  ///< [column][row].
  float* sums;
  std::uint32_t* next_item;  ///< Starts at 0.
  std::byte* scratch;
  std::int64_t effects;
  std::int32_t padded_rows;
  int task_count;
  int columns;
  int outputs;
  int stack_levels;
  int depth;
};

/// out[column * stride + row]; the padding repeats the last row.
void TransposeChunk(Chunk const& chunk, std::int64_t stride, float* out);

/// The most blocks that `AddShapSums` runs.
int ShapBlocks();
/// How many of them run at once.
int ResidentShapBlocks(ShapClass const& walks);
std::size_t ShapScratchBytesPerBlock(ShapClass const& walks);
void AddShapSums(ShapWork const& work, ShapClass const& walks);

/// A chunk's finished sums.
struct ShapTotals {
  float const* sums;
  std::int32_t const* pair_effects;  ///< Null for values alone.
  std::int64_t effects;
  std::int32_t rows;
  std::int32_t padded_rows;
  int partials;
  int columns;
  int outputs;
};

/// The stride of each axis of a result. Only interactions have a `partner`.
struct ShapLayout {
  std::int32_t const* feature_of_column;
  std::int64_t row;
  std::int64_t output;
  std::int64_t feature;
  std::int64_t partner;
};

/// What XGBoost has as the last entry of each output. Null for a layout without it.
struct ShapBias {
  float const* expected_values;
  float const* intercepts;
  std::int64_t intercept_stride;  ///< From row to row.
};

/// Leaves one partial, the total of them all. `sums` is the memory that `totals` views.
void FoldPartials(ShapTotals* totals, float* sums);
void WriteShapResults(ShapTotals const& totals, ShapLayout const& layout, ShapBias const& bias,
                      float* out);
/// Rows x pairs x outputs. The pairs are of columns, with -1 for a feature that is not used.
void WritePairs(ShapTotals const& totals, FeaturePair const* pairs, std::int64_t count, float* out);
/// Adds the absolute value of each pair's interactions, over rows and outputs, in the order of
/// their effects.
void AddPairSizes(ShapTotals const& totals, double* sizes);

}  // namespace sapwood
