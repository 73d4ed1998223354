// Gradient-based sampling keeps a row with probability min(1, size / u), where size is
// sqrt(grad^2 + 0.1 hess^2) and u makes the expected number of rows the one asked for.
#include <cmath>

#include "grow/stages.h"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// Sizes are counted by their exponent and the first four bits after it.
constexpr int kDroppedBits = 19;
static_assert(kMagnitudeCounts == 1 << (31 - kDroppedBits));

SAPWOOD_DEVICE float Size(GrowView const& g, Gradient const* values, std::int64_t row, int column) {
  constexpr float kHessianWeight = 0.1F;
  float square = 0;
  for (int t = 0; t < g.targets; ++t) {
    Gradient const value = values[row * g.gradients.columns + column + t];
    square += value.grad * value.grad + kHessianWeight * value.hess * value.hess;
  }
  return sqrtf(square);
}

/// A block counts the sizes in one column. Its threads stride over the rows.
struct CountSizes {
  static constexpr int kThreads = 512;
  GrowView g;
  GradientSampling s;

  SAPWOOD_DEVICE void operator()() const {
    auto* own = SharedMemory<std::uint32_t>();
    for (int i = ThreadIndex(); i < kMagnitudeCounts; i += kThreads) own[i] = 0;
    SyncBlock();  // The counts are clear.
    auto const column = static_cast<int>(BlockIndex() % g.sample.columns);
    for (std::int64_t row = BlockIndex() / g.sample.columns * kThreads + ThreadIndex();
         row < g.bins.rows; row += GridSize() / g.sample.columns) {
      auto const bits = BitCast<std::uint32_t>(Size(g, s.values, row, column));
      AtomicAdd(own + (bits >> kDroppedBits) % kMagnitudeCounts, 1U);
    }
    SyncBlock();  // The counts are complete.
    for (int i = ThreadIndex(); i < kMagnitudeCounts; i += kThreads) {
      if (own[i] != 0) AtomicAdd(s.counts + std::int64_t{column} * kMagnitudeCounts + i, own[i]);
    }
  }
};

/// A block finds one column's u, bit by bit.
struct FindThresholds {
  static constexpr int kThreads = 256;
  static constexpr float kOneRow = 0x1p20F;
  GrowView g;
  GradientSampling s;

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t* counts = s.counts + BlockIndex() * kMagnitudeCounts;
    std::int64_t const wanted =
        RoundToInteger(static_cast<float>(g.bins.rows) * g.sample.fraction * kOneRow);
    std::uint32_t threshold = 0;
    for (std::uint32_t bit = 1U << 30; bit >= 1U << 12; bit /= 2) {
      auto const u = BitCast<float>(threshold | bit);
      std::int64_t expected = 0;
      for (std::uint32_t i = ThreadIndex(); i < kMagnitudeCounts; i += kThreads) {
        float const chance = BitCast<float>((2 * i + 1) << (kDroppedBits - 1)) / u;
        if (i != 0) expected += counts[i] * RoundToInteger((chance < 1 ? chance : 1) * kOneRow);
      }
      expected = BlockReduce(expected, Plus{}, SharedMemory<WaveTotals<std::int64_t>>());
      if (u < Infinity() && expected >= wanted) threshold |= bit;
    }
    for (int i = ThreadIndex(); i < kMagnitudeCounts; i += kThreads) counts[i] = 0;
    if (ThreadIndex() == 0) s.thresholds[BlockIndex()] = BitCast<float>(threshold);
  }
};

/// A thread owns one row of one column: min(1, size / u).
struct WriteProbabilities {
  static constexpr int kThreads = 256;
  GrowView g;
  GradientSampling s;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() / g.sample.columns;
    if (row >= g.bins.rows) return;
    auto const column = static_cast<int>(GridThread() % g.sample.columns);
    float const size = Size(g, s.values, row, column);
    s.probabilities[GridThread()] = size < s.thresholds[column] ? size / s.thresholds[column] : 1;
  }
};

/// A thread owns one gradient, and divides it by its row's probability.
struct DivideByProbability {
  static constexpr int kThreads = 256;
  RowSample sample;
  std::int64_t rows;
  int columns;
  Gradient const* in;
  Gradient* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i >= rows * columns) return;
    float const chance = sample.probabilities[sample.columns == 1 ? i / columns : i];
    out[i] = chance == 0 ? Gradient{} : Gradient{in[i].grad / chance, in[i].hess / chance};
  }
};

}  // namespace

void ChooseProbabilities(GrowView const& g, GradientSampling const& sampling) {
  int const columns = g.sample.columns;
  Launch(CountSizes{g, sampling},
         DivideUp(ResidentBlocks<CountSizes>(g.bins.rows), columns) * columns,
         kMagnitudeCounts * sizeof(std::uint32_t));
  Launch(FindThresholds{g, sampling}, columns, sizeof(WaveTotals<std::int64_t>));
  Launch(WriteProbabilities{g, sampling},
         DivideUp(g.bins.rows * columns, WriteProbabilities::kThreads));
}

void Reweigh(GrowView const& g, Gradient const* values, int columns, Gradient* out) {
  Launch(DivideByProbability{g.sample, g.bins.rows, columns, values, out},
         DivideUp(g.bins.rows * columns, DivideByProbability::kThreads));
}

}  // namespace sapwood
