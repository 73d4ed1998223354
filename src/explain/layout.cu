// What comes before and after the SHAP walk: its records, its input and its output.
#include "explain/kernels.h"
#include "explain/raw_split.h"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A thread writes one split's record, with tau and kappa at each point, and a few of its steps.
struct MakeRecords {
  static constexpr int kThreads = 128;
  RecordSource from;
  int points;
  ShapForm form;
  bool vector_leaves;
  std::byte* records;
  std::uint32_t* steps;

  [[nodiscard]] SAPWOOD_DEVICE WalkPlace Walk() const {
    std::uint32_t low = 0;
    for (std::uint32_t high = from.walk_count; high - low > 1;) {
      std::uint32_t const middle = (low + high) / 2;
      (from.walks[middle].record <= GridThread() ? low : high) = middle;
    }
    return from.walks[low];
  }

  SAPWOOD_DEVICE static void Shift(float* bits, std::uint32_t by) {
    *bits = BitCast<float>(BitCast<std::uint32_t>(*bits) + by);
  }

  /// Writes an effect for each place, as `ShapForm::kHeldPairs` describes.
  SAPWOOD_DEVICE void ListPartners(RawSplit const* own, std::int32_t* effects) const {
    for (int place = 0; place < PartnerWords(points); ++place) effects[place] = -1;
    RawSplit const* subtree = own;
    while (subtree->up != 0 && !Parent(subtree)->on_stack) subtree = Parent(subtree);
    for (RawSplit const* above = own; above->up != 0;) {
      above = Parent(above);
      RawSplit const* last = Parent(own);
      while (last->Column() != above->Column()) last = Parent(last);
      if (last != above) continue;  // It is shadowed.
      int const place =
          above->on_stack ? above->level : HeldStackLevels(points) + above->level - subtree->level;
      effects[place] = from.pair_effects[own->Column() * from.columns + above->Column()];
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= from.count) return;
    WalkPlace const walk = Walk();
    std::int64_t const index = GridThread() - walk.record;
    for (std::int64_t i = kMostStepsPerSplit * index;
         i < Min<std::int64_t>(walk.step_count, kMostStepsPerSplit * (index + 1)); ++i) {
      steps[walk.step + i] = from.tree_steps[walk.tree_step + i] + (walk.record << 2);
    }
    RawSplit const* raw = from.splits + walk.split + index;
    ShapSplit split = Resolve(raw, from.sets + walk.set);
    if (split.test.Is(ShapTest::kCategorical)) Shift(&split.test.threshold, walk.set);
    for (float& value : split.weights.values) Shift(&value, vector_leaves ? walk.leaf_value : 0);
    auto* record = reinterpret_cast<ShapSplit*>(records + GridThread() * RecordBytes(points, form));
    *record = split;
    int const width = RoundUp(points, 4);
    auto* factors = reinterpret_cast<float*>(record + 1);
    for (int q = 0; q < width; ++q) {
      QuadraturePoint const point = from.rules[walk.point + Min(q, points - 1)];
      auto const t = static_cast<float>(point.t);
      auto const rest = static_cast<float>(1 - point.t);
      float const c = split.context.cover;
      float const f = t + rest * c;
      factors[kTau * width + q] = t / f;
      factors[kKappa * width + q] = static_cast<float>(point.weight) * c / (f * f);
      if (form == ShapForm::kValues) continue;
      float const left = c * split.weights.share;
      float const right = c * split.context.right_share;
      factors[kLeftPartner * width + q] = (1 - left) / (t + rest * left);
      factors[kRightPartner * width + q] = (1 - right) / (t + rest * right);
      factors[kDeadPartner * width + q] = -1 / rest;
    }
    if (form != ShapForm::kHeldPairs) return;
    ListPartners(raw, reinterpret_cast<std::int32_t*>(factors + kPairFactors * width));
  }
};

/// A thread transposes a few columns of a row: one sector of it.
struct ToColumns {
  static constexpr int kThreads = kShapRows;
  static constexpr int kColumns = 8;
  Chunk chunk;
  std::int64_t padded_rows;
  std::int64_t stride;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() % padded_rows;
    auto const first = static_cast<int>(GridThread() / padded_rows) * kColumns;
    for (int column = first; column < Min(chunk.columns, first + kColumns); ++column) {
      out[column * stride + row] = chunk.At(Min(row, chunk.rows - 1), column);
    }
  }
};

/// One output of one row, with its partials added up.
struct RowTotals {
  ShapTotals const& t;
  std::int64_t row;
  int output;

  [[nodiscard]] SAPWOOD_DEVICE double Total(std::int64_t effect) const {
    constexpr int kLoadsInFlight = 16;
    std::int64_t const stride = t.outputs * t.effects * t.padded_rows;
    float const* sum = t.sums + (output * t.effects + effect) * t.padded_rows + row;
    double total = 0;
    int partial = 0;
    for (; partial + kLoadsInFlight <= t.partials; partial += kLoadsInFlight) {
      float run[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) run[k] = sum[(partial + k) * stride];
      SAPWOOD_UNROLL
      for (float const value : run) total += value;
    }
    for (; partial < t.partials; ++partial) total += sum[partial * stride];
    return total;
  }

  /// Each of a pair's two entries has half of its sum.
  [[nodiscard]] SAPWOOD_DEVICE float Interaction(std::int64_t effect) const {
    return static_cast<float>(Total(effect) / 2);
  }

  /// Calls `use(other, interaction)` for each column that shares a path with this one, and returns
  /// what they leave of its value.
  template <typename Use>
  SAPWOOD_DEVICE float MainEffect(int column, Use use) const {
    double value = Total(column);
    for (int other = 0; t.pair_effects != nullptr && other < t.columns; ++other) {
      std::int32_t const effect = t.pair_effects[std::int64_t{column} * t.columns + other];
      if (effect < 0) continue;
      float const interaction = Interaction(effect);
      use(other, interaction);
      value -= interaction;
    }
    return static_cast<float>(value);
  }
};

/// A thread owns one effect of one output of a row, and adds up its partials.
struct Fold {
  static constexpr int kThreads = kShapRows;
  ShapTotals t;
  float* first_partial;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const entry = GridThread() / t.padded_rows;
    RowTotals const totals{t, GridThread() % t.padded_rows, static_cast<int>(entry / t.effects)};
    first_partial[GridThread()] = static_cast<float>(totals.Total(entry % t.effects));
  }
};

/// A thread owns one column of one output of a row, and writes its value or its interactions.
struct Collect {
  static constexpr int kThreads = kShapRows;
  ShapTotals t;
  ShapLayout layout;
  ShapBias bias;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() % t.padded_rows;
    if (row >= t.rows) return;
    auto const column = static_cast<int>(GridThread() / t.padded_rows % t.columns);
    auto const output = static_cast<int>(GridThread() / t.padded_rows / t.columns);
    float* own = out + row * layout.row + output * layout.output;
    if (column == 0 && bias.expected_values != nullptr) {
      own[layout.output - 1] =
          bias.expected_values[output] + bias.intercepts[row * bias.intercept_stride + output];
    }
    std::int64_t const feature = layout.feature_of_column[column];
    float* line = own + feature * layout.feature;
    line[feature * layout.partner] =
        RowTotals{t, row, output}.MainEffect(column, [&](int other, float interaction) {
          line[layout.feature_of_column[other] * layout.partner] = interaction;
        });
  }
};

/// A thread owns one pair of one output of a row, and writes its interaction.
struct CollectPairs {
  static constexpr int kThreads = kShapRows;
  ShapTotals t;
  FeaturePair const* pairs;
  std::int64_t count;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() % t.padded_rows;
    if (row >= t.rows) return;
    std::int64_t const entry = GridThread() / t.padded_rows;
    FeaturePair const pair = pairs[entry / t.outputs];
    RowTotals const totals{t, row, static_cast<int>(entry % t.outputs)};
    float value = 0;
    if (pair.first >= 0 && pair.second >= 0) {
      std::int32_t const effect =
          t.pair_effects[std::int64_t{pair.first} * t.columns + pair.second];
      if (effect >= 0) value = totals.Interaction(effect);
      if (pair.first == pair.second) value = totals.MainEffect(pair.first, [](int, float) {});
    }
    out[row * count * t.outputs + entry] = value;
  }
};

/// A block owns a pair, and adds |interaction| over all rows and outputs.
struct SumSizes {
  static constexpr int kThreads = 512;
  ShapTotals t;
  double* sizes;

  SAPWOOD_DEVICE void operator()() const {
    double sum = 0;
    for (int output = 0; output < t.outputs; ++output) {
      for (std::int64_t row = ThreadIndex(); row < t.rows; row += BlockSize()) {
        float const interaction = RowTotals{t, row, output}.Interaction(t.columns + BlockIndex());
        sum += Max(interaction, -interaction);
      }
    }
    sum = BlockReduce(sum, Plus{}, SharedMemory<WaveTotals<double>>());
    if (ThreadIndex() == 0) sizes[BlockIndex()] += sum;
  }
};

}  // namespace

void WriteRecords(RecordSource const& from, ShapClass const& out) {
  Launch(MakeRecords{from, out.points, out.form, out.vector, out.records.data(), out.steps.data()},
         DivideUp(from.count, MakeRecords::kThreads));
}

void TransposeChunk(Chunk const& chunk, std::int64_t stride, float* out) {
  std::int64_t const tiles = DivideUp(chunk.rows, kShapRows);
  Launch(ToColumns{chunk, tiles * kShapRows, stride, out},
         tiles * DivideUp(chunk.columns, ToColumns::kColumns));
}

void FoldPartials(ShapTotals* totals, float* sums) {
  Launch(Fold{*totals, sums}, totals->padded_rows / kShapRows * totals->effects * totals->outputs);
  totals->partials = 1;
}

void WriteShapResults(ShapTotals const& totals, ShapLayout const& layout, ShapBias const& bias,
                      float* out) {
  runtime::Fill(out, 0, sizeof(float) * totals.rows * layout.row);
  Launch(Collect{totals, layout, bias, out},
         std::int64_t{totals.padded_rows} / kShapRows * totals.columns * totals.outputs);
}

void WritePairs(ShapTotals const& totals, FeaturePair const* pairs, std::int64_t count,
                float* out) {
  Launch(CollectPairs{totals, pairs, count, out},
         totals.padded_rows / kShapRows * count * totals.outputs);
}

void AddPairSizes(ShapTotals const& totals, double* sizes) {
  Launch(SumSizes{totals, sizes}, totals.effects - totals.columns, sizeof(WaveTotals<double>),
         Min(SumSizes::kThreads, totals.padded_rows));
}

}  // namespace sapwood
