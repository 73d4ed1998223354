#include "explain/explain.h"

#include "explain/sums.h"

namespace sapwood {

void ExplainRows(Explanation const& explanation, std::int64_t rows, RowFeed* feed) {
  ShapProgram const& program = explanation.program;
  int const outputs = program.outputs;
  std::int64_t const side = explanation.forest.Features() + 1;
  std::int64_t const line = program.pairs ? side : 1;
  ShapLayout const layout{explanation.map.feature_of_column, outputs * side * line, side * line,
                          line, program.pairs ? 1 : 0};
  ShapSums const sums{program, rows, layout.row};
  Buffer<float> const expected_values{program.expected_values};
  bool const by_row = explanation.intercepts.size() != static_cast<std::size_t>(outputs);
  Buffer<float> const intercepts((by_row ? sums.ChunkRows() : 1) * outputs);
  ShapBias const bias{expected_values.data(), intercepts.data(), by_row ? outputs : 0};

  auto const compute = [&](Chunk const& chunk, std::int64_t first_row, float* out) {
    runtime::Copy(intercepts.data(),
                  explanation.intercepts.data() + first_row * bias.intercept_stride,
                  sizeof(float) * (by_row ? chunk.rows : 1) * outputs);
    WriteShapResults(sums.Add(chunk), layout, bias, out);
  };
  feed->Run(sums.ChunkRows(), {layout.row, explanation.allocate}, compute);
}

}  // namespace sapwood
