// Chooses the unit of the fixed-point sums from how many gradients have each binary exponent, which
// does not depend on the order of the rows.
#include "grow/stages.h"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

constexpr int kExponents = kExponentCounts / 2;

/// Bits kept by the median value, and by the mean.
constexpr int kTypicalBits = 20;
/// Bits kept by all but the smallest hundredth of the values.
constexpr int kSmallBits = 14;
/// No leaf divides by less than lambda + min_child_weight, so bits this far below that are not
/// worth the carries that they would cause.
constexpr int kRegularisedBits = 30;

SAPWOOD_DEVICE std::uint32_t ExponentField(float x) {
  return BitCast<std::uint32_t>(x) >> 23 & 0xff;
}
SAPWOOD_DEVICE int Exponent(double x) {
  return static_cast<int>(BitCast<std::uint64_t>(x) >> 52) - 1023;
}
SAPWOOD_DEVICE double PowerOfTwo(int exponent) {
  return BitCast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// A block counts a band of `1 << band_bits` columns, over every so many rows.
struct CountExponents {
  static constexpr int kThreads = 512;
  static constexpr int kMaxBandBits = 4;
  static constexpr int kLoadsInFlight = 4;
  Gradient const* values;
  std::int64_t rows;
  int columns;
  int band_bits;
  std::uint32_t* counts;

  SAPWOOD_DEVICE void operator()() const {
    int const band = 1 << band_bits;
    int const bands = DivideUp(columns, band);
    int const first = static_cast<int>(BlockIndex() % bands) * band;
    int const cells = Min(band, columns - first) * kExponentCounts;
    auto* own = SharedMemory<std::uint32_t>();
    for (int i = ThreadIndex(); i < cells; i += kThreads) own[i] = 0;
    SyncBlock();  // The counts are clear.
    int const column = ThreadIndex() & (band - 1);
    std::int64_t const step = BlockCount() / bands * (kThreads >> band_bits);
    std::int64_t row = (BlockIndex() / bands * kThreads + ThreadIndex()) >> band_bits;
    for (; row < rows && first + column < columns; row += kLoadsInFlight * step) {
      Gradient loaded[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        std::int64_t const at = row + k * step;
        loaded[k] = at < rows ? values[at * columns + first + column] : Gradient{};
      }
      SAPWOOD_UNROLL
      for (Gradient const& value : loaded) {
        AtomicAdd(own + column * kExponentCounts + ExponentField(value.grad), 1U);
        AtomicAdd(own + column * kExponentCounts + kExponents + ExponentField(value.hess), 1U);
      }
    }
    SyncBlock();  // The counts are complete.
    for (int i = ThreadIndex(); i < cells; i += kThreads) {
      if (own[i] != 0) AtomicAdd(counts + std::int64_t{first} * kExponentCounts + i, own[i]);
    }
  }
};

/// Exponents of the values that are not zero.
struct Spread {
  int small;
  int median;
  int mean;
  int total;  ///< Their sizes sum to less than 2 to this power.
};

/// A block owns a column, and a thread one exponent.
struct PickScales {
  static constexpr int kThreads = kExponents;
  struct Shared {
    WaveTotals<std::uint32_t> counts;
    WaveTotals<double> sizes;
    int small;
    int median;
  };
  std::uint32_t* counts;
  float least_divisor;
  Scale* scales;
  Control* control;

  SAPWOOD_DEVICE Spread Measure(std::uint32_t* column_counts) const {
    auto& shared = *SharedMemory<Shared>();
    int const exponent = ThreadIndex() - 127;
    std::uint32_t count = column_counts[ThreadIndex()];
    column_counts[ThreadIndex()] = 0;
    if (ThreadIndex() == kExponents - 1 && count != 0) control->bad_gradients = 1;
    if (ThreadIndex() == 0) count = 0;
    auto const [before, all] = BlockScan(count, 0U, Plus{}, &shared.counts);
    if (all == 0) return {};
    if (before <= all / 100 && all / 100 < before + count) shared.small = exponent;
    if (before <= all / 2 && all / 2 < before + count) shared.median = exponent;
    double const size = BlockReduce(count * PowerOfTwo(exponent), Plus{}, &shared.sizes);
    return {shared.small, shared.median, Exponent(size / all), Exponent(size) + 2};
  }

  SAPWOOD_DEVICE static int Unit(Spread const& spread, int fine_enough) {
    int const wanted = Min(spread.median - kTypicalBits, spread.small - kSmallBits);
    int const unit = Min(spread.mean - kTypicalBits, Max(wanted, fine_enough));
    return Min(126, Max(-126, Max(unit, spread.total - 62)));
  }

  SAPWOOD_DEVICE void operator()() const {
    Spread const grad = Measure(counts + BlockIndex() * kExponentCounts);
    Spread const hess = Measure(counts + BlockIndex() * kExponentCounts + kExponents);
    if (ThreadIndex() != 0) return;
    int const fine_hess = Exponent(least_divisor) - kRegularisedBits;
    int const typical_weight = Min(grad.mean - hess.mean, grad.median - hess.median);
    int const grad_unit = Unit(grad, fine_hess + typical_weight);
    int const hess_unit = Unit(hess, fine_hess);
    scales[BlockIndex()] = {PowerOfTwo(grad_unit), PowerOfTwo(hess_unit),
                            static_cast<float>(PowerOfTwo(-grad_unit)),
                            static_cast<float>(PowerOfTwo(-hess_unit))};
  }
};

}  // namespace

void CountGradients(GrowView const& g, Gradient const* values, int columns, std::uint32_t* counts) {
  int band_bits = 0;
  while (band_bits < CountExponents::kMaxBandBits && 1 << band_bits < columns) ++band_bits;
  std::int64_t const per_band = ResidentBlocks<CountExponents>(
      g.bins.rows << band_bits, CountExponents::kThreads * CountExponents::kLoadsInFlight);
  Launch(CountExponents{values, g.bins.rows, columns, band_bits, counts},
         per_band * DivideUp(columns, 1 << band_bits),
         sizeof(std::uint32_t) * kExponentCounts << band_bits);
}

void ChooseScales(GrowView const& g, int columns, std::uint32_t* counts, Scale* scales) {
  float const least_divisor = g.rules.reg_lambda + g.rules.min_child_weight;
  Launch(PickScales{counts, least_divisor > 0 ? least_divisor : 0, scales, g.control}, columns,
         sizeof(PickScales::Shared));
}

}  // namespace sapwood
