#pragma once

#include <cstdint>
#include <vector>

#include "explain/program.h"
#include "forest.h"

namespace sapwood {

/// One tree's part of a `ShapProgram`. Offsets and indices count from the tree's own start.
struct CompiledTree {
  Span<ShapSplit> splits;
  std::vector<std::uint32_t> steps;
  std::vector<std::uint32_t> sets;
  std::vector<float> leaf_vectors;
  std::vector<double> expected_values;  ///< One per value of a leaf.
  int points{0};                        ///< Per walk.
  int walks{0};
  int stack_levels{0};
  ShapForm form{ShapForm::kValues};
};

std::size_t CountSplits(Forest const& forest, TreeRange const& range);

/// The trees' splits are written to `splits`, one tree after another.
std::vector<CompiledTree> CompileTrees(Forest const& forest, TreeRange const& range, bool pairs,
                                       int threads, ShapSplit* splits);

}  // namespace sapwood
