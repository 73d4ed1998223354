// Cuts an explanation into chunks of rows, and each chunk's trees into parts that run side by side.
#include "explain/explain.h"

#include <algorithm>
#include <vector>

#include "explain/kernels.h"
#include "runtime/context.h"

namespace sapwood {
namespace {

constexpr std::int64_t kResultBytes = std::int64_t{192} << 20;
constexpr std::int64_t kSumBytes = std::int64_t{384} << 20;
/// Items per block that may run: enough that the last ones to finish leave little of the device
/// idle.
constexpr std::int64_t kItemsPerBlock = 8;
/// A float sum is given no more splits than this, so that rounding does not build up.
constexpr std::int64_t kSplitsPerPart = 1 << 17;
constexpr std::int64_t kMostPartsForAccuracy = 64;

/// Deals each output's walks into at most `parts` runs of about equal size, the largest first.
std::vector<ShapTask> Deal(ShapClass const& walks, int parts, int outputs) {
  std::vector<ShapTask> tasks;
  for (auto first = walks.walks.begin(); first != walks.walks.end();) {
    auto const last = std::find_if(first, walks.walks.end(),
                                   [&](auto const& walk) { return walk.output != first->output; });
    std::int64_t total = 0;
    for (auto walk = first; walk != last; ++walk) total += walk->splits;
    std::int64_t before = 0;
    for (auto walk = first; walk != last; before += walk->splits, ++walk) {
      auto const part = static_cast<int>((before + walk->splits / 2) * parts / total);
      if (walk == first || part != tasks.back().part) {
        tasks.push_back({walk->first_step, 0, part, walk->output});
      }
      tasks.back().end_step = walk->end_step;
    }
    first = last;
  }
  std::size_t const runs = tasks.size();
  for (int output = kOutputsPerWalk; walks.vector && output < outputs; output += kOutputsPerWalk) {
    for (std::size_t i = 0; i < runs; ++i) {
      tasks.push_back(tasks[i]);
      tasks.back().output = output;
    }
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](ShapTask const& a, ShapTask const& b) {
    return a.end_step - a.first_step > b.end_step - b.first_step;
  });
  return tasks;
}

struct Split {
  std::int64_t chunk_rows;
  int parts;
};

Split Divide(ShapProgram const& program, int outputs, std::int64_t width, std::int64_t rows) {
  std::int64_t most_walks = 1;
  for (ShapClass const& walks : program.classes) {
    auto const count = static_cast<std::int64_t>(walks.walks.size());
    most_walks = std::max(most_walks, walks.vector ? count : DivideUp(count, outputs));
  }
  std::int64_t const least_parts =
      std::min({most_walks, kMostPartsForAccuracy, 1 + program.splits / outputs / kSplitsPerPart});
  std::int64_t const sum_bytes = std::int64_t{sizeof(float)} * outputs * program.cells;
  std::int64_t limit = std::min(kResultBytes / (std::int64_t{sizeof(float)} * width),
                                kSumBytes / (sum_bytes * least_parts));
  limit = limit > kShapRows ? limit / kShapRows * kShapRows : std::max<std::int64_t>(1, limit);
  std::int64_t const chunk_rows = std::max<std::int64_t>(1, std::min(rows, limit));
  std::int64_t const tiles = DivideUp(chunk_rows, kShapRows);
  std::int64_t const wanted = DivideUp(kItemsPerBlock * ShapBlocks(), tiles * outputs);
  std::int64_t const affordable = kSumBytes / (sum_bytes * tiles * kShapRows);
  return {chunk_rows,
          static_cast<int>(std::max(least_parts, std::min({wanted, affordable, most_walks})))};
}

}  // namespace

void ExplainRows(Explanation const& explanation, std::int64_t rows, RowFeed* feed) {
  ShapProgram const& program = explanation.program;
  int const outputs = explanation.forest.Outputs();
  std::int64_t const side = explanation.forest.Features() + 1;
  std::int64_t const width = outputs * (program.pairs ? side * side : side);
  Split const split = Divide(program, outputs, width, rows);
  std::int64_t const most_rows = RoundUp(split.chunk_rows, kShapRows);

  std::vector<Buffer<ShapTask>> tasks;
  std::size_t scratch_bytes = 1;
  for (ShapClass const& walks : program.classes) {
    tasks.emplace_back(Deal(walks, split.parts, outputs));
    std::size_t const blocks =
        std::min<std::size_t>(ShapBlocks(), tasks.back().size() * most_rows / kShapRows);
    scratch_bytes =
        std::max(scratch_bytes, blocks * ShapScratchBytesPerBlock(walks, program.pairs));
  }
  Buffer<std::byte> const scratch(scratch_bytes);
  Buffer<std::uint32_t> const next_items(tasks.size());
  Buffer<float> const values(most_rows * program.columns);
  Buffer<float> const sums(most_rows * split.parts * outputs * program.cells);
  Buffer<float> const expected_values{program.expected_values};
  bool const by_row = explanation.intercepts.size() != static_cast<std::size_t>(outputs);
  Buffer<float> const intercepts((by_row ? split.chunk_rows : 1) * outputs);

  auto const compute = [&](Chunk chunk, std::int64_t first_row, float* out) {
    chunk.columns = program.columns;  // The forest may have gained some since.
    auto const padded_rows = static_cast<std::int32_t>(RoundUp(chunk.rows, kShapRows));
    runtime::Copy(intercepts.data(),
                  explanation.intercepts.data() + (by_row ? first_row * outputs : 0),
                  sizeof(float) * (by_row ? chunk.rows : 1) * outputs);
    TransposeChunk(chunk, padded_rows, values.data());
    runtime::Fill(sums.data(), 0, sums.bytes() / most_rows * padded_rows);
    next_items.Zero();
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      ShapClass const& walks = program.classes[i];
      AddShapSums({walks.steps.data(), walks.records.data(), program.sets.data(),
                   program.leaf_vectors.data(), program.pair_cells.data(), tasks[i].data(),
                   values.data(), sums.data(), next_items.data() + i, scratch.data(), program.cells,
                   padded_rows, static_cast<int>(tasks[i].size()), program.columns, outputs,
                   walks.stack_levels, walks.depth},
                  walks, program.pairs);
    }
    runtime::Fill(out, 0, sizeof(float) * chunk.rows * width);
    WriteShapResults(
        {sums.data(), program.pair_cells.data(), explanation.map.feature_of_column,
         expected_values.data(), intercepts.data(), by_row ? outputs : 0, program.cells, side - 1,
         static_cast<std::int32_t>(chunk.rows), padded_rows, split.parts, program.columns, outputs},
        out);
  };
  feed->Run(split.chunk_rows, {width, explanation.allocate}, compute);
}

}  // namespace sapwood
