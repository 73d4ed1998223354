#pragma once

#include <cstddef>
#include <cstdint>

#include "explain/program.h"
#include "table/chunk.h"

namespace sapwood {

/// Rows to a block. Row counts below are padded to a multiple of it.
inline constexpr int kShapRows = 128;

/// A run of steps whose sums go to one part. Sums are [part][output][cell][row].
struct ShapTask {
  std::uint32_t first_step;
  std::uint32_t end_step;
  std::int32_t part;
  std::int32_t output;  ///< The first of several, with vector leaves.
};

struct ShapWork {
  std::uint32_t const* steps;
  std::byte const* records;
  std::uint32_t const* sets;
  float const* leaf_vectors;
  std::int32_t const* pair_cells;
  ShapTask const* tasks;
  float const* values;  ///< [column][row].
  float* sums;
  std::uint32_t* next_item;  ///< Starts at 0.
  std::byte* scratch;
  std::int64_t cells;
  std::int32_t padded_rows;
  int task_count;
  int columns;
  int outputs;
  int stack_levels;
  int depth;
};

/// out[column * padded_rows + row]; the padding repeats the last row.
void TransposeChunk(Chunk const& chunk, std::int32_t padded_rows, float* out);

/// The most blocks that `AddShapSums` runs, and the scratch that each needs.
int ShapBlocks();
std::size_t ShapScratchBytesPerBlock(ShapClass const& walks, bool pairs);
void AddShapSums(ShapWork const& work, ShapClass const& walks, bool pairs);

struct ShapResults {
  float const* sums;
  std::int32_t const* pair_cells;  ///< Null for values alone.
  std::int32_t const* feature_of_column;
  float const* expected_values;
  float const* intercepts;
  std::int64_t intercept_stride;  ///< From row to row.
  std::int64_t cells;
  std::int64_t features;
  std::int32_t rows;
  std::int32_t padded_rows;
  int parts;
  int columns;
  int outputs;
};

/// Adds up the parts into XGBoost's layout. `out` starts as zeros.
void WriteShapResults(ShapResults const& results, float* out);

}  // namespace sapwood
