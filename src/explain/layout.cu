// What comes before and after the SHAP walk: its records, its input and its output.
#include "explain/kernels.h"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A thread owns a split.
struct MakeRecords {
  static constexpr int kThreads = 128;
  ShapSplit const* splits;
  std::int64_t count;
  QuadraturePoint const* rules;
  int points;
  bool pairs;
  std::byte* records;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= count) return;
    ShapSplit const split = splits[GridThread()];
    auto* record =
        reinterpret_cast<ShapSplit*>(records + GridThread() * RecordBytes(points, pairs));
    *record = split;
    int const width = RoundUp(points, 4);
    auto* factors = reinterpret_cast<float*>(record + 1);
    for (int q = 0; q < width; ++q) {
      QuadraturePoint const point = rules[split.context.first_point + Min(q, points - 1)];
      auto const t = static_cast<float>(point.t);
      auto const rest = static_cast<float>(1 - point.t);
      float const c = split.context.cover;
      float const f = t + rest * c;
      factors[kTau * width + q] = t / f;
      factors[kKappa * width + q] = static_cast<float>(point.weight) * c / (f * f);
      if (!pairs) continue;
      float const left = c * split.weights.share;
      float const right = c * split.context.right_share;
      factors[kLeftPartner * width + q] = (1 - left) / (t + rest * left);
      factors[kRightPartner * width + q] = (1 - right) / (t + rest * right);
      factors[kDeadPartner * width + q] = -1 / rest;
    }
  }
};

/// A thread owns a few columns of a row: one sector of it.
struct ToColumns {
  static constexpr int kThreads = kShapRows;
  static constexpr int kColumns = 8;
  Chunk chunk;
  std::int32_t padded_rows;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() % padded_rows;
    auto const first = static_cast<int>(GridThread() / padded_rows) * kColumns;
    for (int column = first; column < Min(chunk.columns, first + kColumns); ++column) {
      out[std::int64_t{column} * padded_rows + row] = chunk.At(Min(row, chunk.rows - 1), column);
    }
  }
};

/// A thread owns one column of one output of a row; the column past the last is the bias.
struct Collect {
  static constexpr int kThreads = kShapRows;
  ShapResults r;
  float* out;

  [[nodiscard]] SAPWOOD_DEVICE double Total(int output, std::int64_t cell, std::int64_t row) const {
    double total = 0;
    for (std::int64_t part = 0; part < r.parts; ++part) {
      total += r.sums[((part * r.outputs + output) * r.cells + cell) * r.padded_rows + row];
    }
    return total;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() % r.padded_rows;
    if (row >= r.rows) return;
    auto const column = static_cast<int>(GridThread() / r.padded_rows % (r.columns + 1));
    auto const output = static_cast<int>(GridThread() / r.padded_rows / (r.columns + 1));
    bool const bias = column == r.columns;
    std::int64_t const width = r.features + 1;
    std::int64_t const feature = bias ? r.features : r.feature_of_column[column];
    std::int64_t const line = (row * r.outputs + output) * width + feature;
    double value = bias
                       ? r.expected_values[output] + r.intercepts[row * r.intercept_stride + output]
                       : Total(output, column, row);
    if (r.pair_cells == nullptr) {
      out[line] = static_cast<float>(value);
      return;
    }
    for (int other = 0; !bias && other < r.columns; ++other) {
      std::int32_t const cell = r.pair_cells[std::int64_t{column} * r.columns + other];
      if (cell < 0) continue;
      auto const half = static_cast<float>(Total(output, cell, row) / 2);
      out[line * width + r.feature_of_column[other]] = half;
      value -= half;
    }
    out[line * width + feature] = static_cast<float>(value);
  }
};

}  // namespace

void WriteRecords(ShapSplit const* splits, std::int64_t count, QuadraturePoint const* rules,
                  int points, bool pairs, std::byte* records) {
  Launch(MakeRecords{splits, count, rules, points, pairs, records},
         DivideUp(count, MakeRecords::kThreads));
}

void TransposeChunk(Chunk const& chunk, std::int32_t padded_rows, float* out) {
  Launch(ToColumns{chunk, padded_rows, out},
         std::int64_t{padded_rows} / kShapRows * DivideUp(chunk.columns, ToColumns::kColumns));
}

void WriteShapResults(ShapResults const& results, float* out) {
  Launch(Collect{results, out},
         std::int64_t{results.padded_rows} / kShapRows * (results.columns + 1) * results.outputs);
}

}  // namespace sapwood
