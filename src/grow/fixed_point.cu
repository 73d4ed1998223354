// Chooses the units of the fixed-point sums from how many gradients have each binary exponent,
// which does not depend on the order of the rows.
//
// A finer unit is more exact, but makes the 32-bit accumulators of a histogram carry more often. So
// a unit is the coarsest that serves the typical row, the lightest leaf that the rules allow, and
// any group of gradients that lies far below the rest. All numbers here are exponents of two,
// unless named otherwise.
#include <cmath>

#include "grow/stages.h"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

constexpr int kExponents = 256;
constexpr int kBias = 127;
constexpr int kNoExponent = 1000;  ///< Above all others.
/// A column's counts of exponents are followed by marks, of which only being zero or not matters:
/// one for each place that a Hessian's lowest set bit may have, one for each hash of a Hessian,
/// and one for each hash of the one distinct Hessian in 32 that a second hash picks.
constexpr int kTallies = 2 * kExponents;
constexpr int kHashes = 32;
constexpr int kMarks = kExponents + 2 * kHashes;
static_assert(kTallies + kMarks == kExponentCounts);

/// Bits kept by the median value, and by the mean.
constexpr int kTypicalBits = 20;
/// Bits kept by all but the smallest hundredth of the values.
constexpr int kSmallBits = 14;
/// No leaf divides by less than lambda + min_child_weight, so for those two rules bits this far
/// below that are not worth the carries that they would cause.
constexpr int kRegularisedBits = 30;
/// Bits kept by the lightest leaf, and by a group of gradients far below the rest.
constexpr int kLightBits = 17;
/// Bits kept by that leaf even if all its rows round the same way.
constexpr int kWorstCaseBits = 10;
/// Sums of this many bits carry only some dozens of times in all, so small tables get them free, up
/// to `kRoomyBits` for the mean.
constexpr int kFreeTotalBits = 38;
constexpr int kRoomyBits = 28;
/// Hessians are kept exact if their sum then has no more bits than this.
constexpr int kExactTotalBits = 46;
constexpr int kAccumulatorBits = 32;
constexpr int kSumBits = 62;
/// Rows with Hessians below this gain too little to be split off, unless their gradients are much
/// larger. That case is caught when the split is made.
constexpr int kNegligibleHessian = -20;

SAPWOOD_DEVICE std::uint32_t ExponentField(float x) {
  return BitCast<std::uint32_t>(x) >> 23 & 0xff;
}
SAPWOOD_DEVICE int Exponent(double x) {
  return static_cast<int>(BitCast<std::uint64_t>(x) >> 52) - 1023;
}
SAPWOOD_DEVICE double PowerOfTwo(int exponent) {
  return BitCast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// A block counts exponents in a band of `1 << band_bits` columns. A thread has one column, and
/// strides over the rows.
struct CountExponents {
  static constexpr int kThreads = 512;
  static constexpr int kMaxBandBits = 4;
  static constexpr int kLoadsInFlight = 4;
  /// Shared memory for a column, where a mark is a bit.
  static constexpr int kWords = kTallies + kMarks / 32;
  Gradient const* values;
  std::int64_t rows;
  int columns;
  int band_bits;
  std::uint32_t* counts;

  SAPWOOD_DEVICE void CountRows(int column, std::uint32_t* own) const {
    int const bands = DivideUp(columns, 1 << band_bits);
    std::int64_t const step = BlockCount() / bands * (kThreads >> band_bits);
    int lowest_bit = kNoExponent;
    std::uint32_t hashes = 0;
    std::uint32_t picked_hashes = 0;
    for (std::int64_t row = (BlockIndex() / bands * kThreads + ThreadIndex()) >> band_bits;
         row < rows; row += kLoadsInFlight * step) {
      Gradient loaded[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        std::int64_t const at = row + k * step;
        loaded[k] = at < rows ? values[at * columns + column] : Gradient{};
      }
      SAPWOOD_UNROLL
      for (Gradient const& value : loaded) {
        auto const field = static_cast<int>(ExponentField(value.hess));
        AtomicAdd(own + ExponentField(value.grad), 1U);
        AtomicAdd(own + kExponents + field, 1U);
        if (field == 0) continue;
        auto const bits = BitCast<std::uint32_t>(value.hess);
        lowest_bit = Min(lowest_bit, Max(0, field - 23 + LowestOne(bits | 1U << 23)));
        std::uint32_t const hash = bits * 0x9e3779b1U;
        hashes |= 1U << (hash >> 27);
        if (hash >> 27 == 0) picked_hashes |= 1U << (hash >> 22);
      }
    }
    if (hashes == 0) return;
    AtomicOr(own + kTallies + lowest_bit / 32, 1U << lowest_bit % 32);
    AtomicOr(own + kTallies + kExponents / 32, hashes);
    if (picked_hashes != 0) AtomicOr(own + kTallies + kExponents / 32 + 1, picked_hashes);
  }

  SAPWOOD_DEVICE void operator()() const {
    int const band = 1 << band_bits;
    int const first = static_cast<int>(BlockIndex() % DivideUp(columns, band)) * band;
    int const width = Min(band, columns - first);
    auto* words = SharedMemory<std::uint32_t>();
    for (int i = ThreadIndex(); i < width * kWords; i += kThreads) words[i] = 0;
    SyncBlock();  // The counts are clear.
    int const column = ThreadIndex() & (band - 1);
    if (column < width) CountRows(first + column, words + column * kWords);
    SyncBlock();  // The counts are complete.
    for (int i = ThreadIndex(); i < width * kExponentCounts; i += kThreads) {
      std::uint32_t const* own = words + i / kExponentCounts * kWords;
      int const mark = i % kExponentCounts - kTallies;
      std::uint32_t const count =
          mark < 0 ? own[kTallies + mark] : own[kTallies + mark / 32] >> mark % 32 & 1;
      if (count != 0) AtomicAdd(counts + std::int64_t{first} * kExponentCounts + i, count);
    }
  }
};

/// Some values, and the sum of their sizes rounded down to powers of two.
struct Amount {
  double count;
  double size;

  SAPWOOD_DEVICE Amount operator+(Amount that) const {
    return {count + that.count, size + that.size};
  }
};

/// Exponents of the absolute values that are not zero.
struct Spread {
  int least;
  int small;  ///< The first percentile.
  int median;
  int mean;
  int total;  ///< Their sizes sum to less than 2 to this power.

  /// The finest unit at which no sum overflows.
  [[nodiscard]] SAPWOOD_DEVICE int Finest() const { return Max(-126, total - kSumBits); }

  /// The unit that the bulk of the values need. Small ones get none finer than `fine_enough`.
  [[nodiscard]] SAPWOOD_DEVICE int Usual(int fine_enough) const {
    int const wanted = Min(median - kTypicalBits, small - kSmallBits);
    int const free = Max(total - kFreeTotalBits, mean - kRoomyBits);
    return Min(Min(mean - kTypicalBits, free), Max(wanted, fine_enough));
  }

  /// `wanted`, within range. Once most values overflow an accumulator, more bits cost nothing.
  [[nodiscard]] SAPWOOD_DEVICE int Unit(int wanted) const {
    return Min(126, median - wanted > kAccumulatorBits ? Finest() : Max(wanted, Finest()));
  }
};

/// All that the units of a column depend on.
struct Findings {
  Spread grad;
  Spread hess;
  /// The leaf of the lightest rows that the rules allow has the most rounding errors for its size.
  Amount lightest_leaf;
  int lowest_hess_bit;
  bool few_hessians;     ///< They take some dozens of distinct values at most.
  bool smooth_hessians;  ///< They take thousands at least, and so are not a list of round weights.
  /// The top of the lowest group of gradients that lies apart, among those that could show in a
  /// leaf at all, and among those that could be plainly seen.
  int faint_group;
  int plain_group;

  /// A row's share of the lightest leaf's Hessian plus lambda.
  [[nodiscard]] SAPWOOD_DEVICE int Share() const {
    return Exponent(lightest_leaf.size / lightest_leaf.count);
  }

  /// The unit that leaves `bits` bits to that leaf. Rounding errors grow as the root of its rows,
  /// and at worst as their number.
  [[nodiscard]] SAPWOOD_DEVICE int ForLightestLeaf(int bits) const {
    return Min(Exponent(lightest_leaf.size / sqrt(lightest_leaf.count)) - bits,
               Share() - kWorstCaseBits);
  }
};

/// A block owns a column, and a thread one exponent. They survey the counts, and then thread 0
/// picks the two units.
struct PickScales {
  static constexpr int kThreads = kExponents;
  struct Shared {
    WaveTotals<Amount> amounts;
    WaveTotals<int> exponents;
    std::uint32_t counts[kExponents];  ///< Of gradients.
    Findings found;
  };
  std::uint32_t* counts;
  float reg_lambda;
  float least_child;  ///< The least Hessian that a child may have in one column.
  bool weighs_children;
  bool scale_free;  ///< No gain is too small for a split.
  Scale* scales;
  Control* control;

  SAPWOOD_DEVICE static int OwnExponent() { return ThreadIndex() - kBias; }

  /// The lowest exponent whose thread passes true, or `kNoExponent`.
  SAPWOOD_DEVICE static int Lowest(bool chosen) {
    return -BlockReduce(chosen ? -OwnExponent() : -kNoExponent, Larger{},
                        &SharedMemory<Shared>()->exponents);
  }

  /// Reads this thread's count from `first` on, and leaves a zero for the next round.
  [[nodiscard]] SAPWOOD_DEVICE std::uint32_t Take(int first) const {
    std::uint32_t& place = counts[BlockIndex() * kExponentCounts + first + ThreadIndex()];
    std::uint32_t const count = place;
    place = 0;
    return count;
  }

  /// Returns how much lies below this thread's exponent, and in all.
  SAPWOOD_DEVICE static Scanned<Amount> Measure(std::uint32_t count, Spread* spread) {
    Scanned<Amount> const scanned =
        BlockScan(Amount{1.0 * count, count * PowerOfTwo(OwnExponent())}, Amount{}, Plus{},
                  &SharedMemory<Shared>()->amounts);
    Amount const all = scanned.total;
    auto const holds = [&](double rank) {
      return scanned.before.count <= rank && rank < scanned.before.count + count;
    };
    if (holds(all.count / 100)) spread->small = OwnExponent();
    if (holds(all.count / 2)) spread->median = OwnExponent();
    if (holds(0)) {
      spread->least = OwnExponent();
      spread->mean = Exponent(all.size / all.count);
      spread->total = Exponent(all.size) + 2;
    }
    return scanned;
  }

  /// The fewest of the lightest rows whose Hessians reach lambda + `least_child`. Only the thread
  /// at whose exponent they do so writes.
  SAPWOOD_DEVICE void FindLightestLeaf(std::uint32_t count, Scanned<Amount> const& hess) const {
    double const divisor = reg_lambda + least_child;
    double const before = hess.before.size;
    double const each = PowerOfTwo(OwnExponent());
    bool const last = hess.before.count + count == hess.total.count;
    bool const reached = hess.before.count > 0 && before >= divisor;
    if (count == 0 || reached || (before + count * each < divisor && !last)) return;
    double const rows = hess.before.count + Min(1.0 * count, (divisor - before) / each);
    SharedMemory<Shared>()->found.lightest_leaf =
        rows < 1 ? Amount{1, each} : Amount{rows, divisor};
  }

  /// Whether the `rows` smallest gradients end at this exponent, before a gap. Values that are
  /// spread evenly around zero leave one of n exponents with a chance of 2^(-n rows).
  SAPWOOD_DEVICE static bool EndsGroup(double rows) {
    constexpr int kRarityBits = 14;
    constexpr int kLeastGap = 3;
    std::uint32_t const* all = SharedMemory<Shared>()->counts;
    if (all[ThreadIndex()] == 0) return false;
    int const gap =
        Max(kLeastGap, DivideUp(kRarityBits, static_cast<int>(Min<double>(rows, kRarityBits))));
    for (int i = 1; i <= gap && ThreadIndex() + i < kExponents; ++i) {
      if (all[ThreadIndex() + i] != 0) return false;
    }
    return true;
  }

  /// If any gain counts, only regularisation keeps light rows from having a leaf of their own.
  [[nodiscard]] SAPWOOD_DEVICE int NegligibleHessian() const {
    return Min(kNegligibleHessian, scale_free ? Exponent(reg_lambda + least_child) : 0);
  }

  /// The findings are complete for thread 0 on return.
  SAPWOOD_DEVICE void Survey() const {
    auto& shared = *SharedMemory<Shared>();
    Findings& found = shared.found;
    std::uint32_t grads = Take(0);
    std::uint32_t hessians = Take(kExponents);
    if (ThreadIndex() == kExponents - 1 && (grads | hessians) != 0) {
      control->refusal = Refusal::kNotFinite;
    }
    if (ThreadIndex() == 0 || ThreadIndex() == kExponents - 1) grads = hessians = 0;
    if (ThreadIndex() == 0)
      found = {{}, {}, {1, Max<double>(1, reg_lambda)}, 0, false, false, 0, 0};
    shared.counts[ThreadIndex()] = grads;
    // The barriers within each call below publish what was written before it.
    int const lowest_bit = Lowest(Take(kTallies) != 0);
    double const smaller = Measure(grads, &found.grad).before.count;
    FindLightestLeaf(hessians, Measure(hessians, &found.hess));
    // The first unused one, counting the picked hashes after the others.
    int const unused_hash =
        Lowest(ThreadIndex() < 2 * kHashes && Take(kTallies + kExponents) == 0) + kBias;
    bool const ends_group = EndsGroup(smaller + grads);
    int const yardstick = scale_free ? Min(0, found.grad.mean - found.hess.mean) : 0;
    int const leaf_value = OwnExponent() - Max(found.Share(), NegligibleHessian()) - yardstick;
    int const faint_group = Lowest(ends_group && leaf_value >= -kRegularisedBits);
    int const plain_group = Lowest(ends_group && leaf_value >= -kLeastBits);
    if (ThreadIndex() != 0) return;
    found.lowest_hess_bit = lowest_bit;
    found.few_hessians = unused_hash < kHashes;
    found.smooth_hessians = unused_hash >= 2 * kHashes;
    found.faint_group = faint_group;
    found.plain_group = plain_group;
  }

  /// Only exact sums tell a child of just `min_child_weight` from one that falls short by a
  /// rounding. Such ties come from a few round weights, which are worth more carries than others.
  [[nodiscard]] SAPWOOD_DEVICE bool KeepsHessiansExact(Findings const& found) const {
    int const mean_bits = found.hess.mean - found.lowest_hess_bit;
    int const total_bits = found.hess.total - found.lowest_hess_bit;
    if (!weighs_children) return false;
    if (found.smooth_hessians) return total_bits <= kFreeTotalBits + 2;
    if (found.few_hessians) return mean_bits <= kRoomyBits || total_bits <= kExactTotalBits + 8;
    return mean_bits < kAccumulatorBits && total_bits <= kExactTotalBits;
  }

  /// The unit that leaves `bits` bits to a group of gradients. If some Hessians are as far below
  /// their mean, the group is of light rows, and `for_light_rows` is fine enough.
  SAPWOOD_DEVICE static int UnitFor(int group, int bits, int for_light_rows,
                                    Findings const& found) {
    constexpr int kAlike = 8;
    bool const light = found.hess.least - found.hess.mean <= group - found.grad.mean + kAlike;
    return light ? Max(group - bits, for_light_rows) : group - bits;
  }

  SAPWOOD_DEVICE void operator()() const {
    Survey();
    if (ThreadIndex() != 0) return;
    Findings const found = SharedMemory<Shared>()->found;
    Spread const& grad = found.grad;
    Spread const& hess = found.hess;
    // A leaf's value is a gradient over a Hessian, which relates the two units.
    int const mean_value = grad.mean - hess.mean;
    int const typical_value = Min(mean_value, grad.median - hess.median);
    int const regularised = Exponent(reg_lambda + least_child) - kRegularisedBits;
    int const for_leaf = found.ForLightestLeaf(kLightBits);

    int hess_unit = Min(hess.Usual(regularised), for_leaf);
    if (KeepsHessiansExact(found)) hess_unit = Min(hess_unit, found.lowest_hess_bit);
    int grad_unit = Min(grad.Usual(regularised + typical_value), for_leaf + mean_value);
    grad_unit = Min(grad_unit,
                    UnitFor(found.faint_group, kLightBits, for_leaf + Min(0, mean_value), found));
    hess_unit = hess.Unit(hess_unit);
    grad_unit = grad.Unit(grad_unit);
    scales[BlockIndex()] = {PowerOfTwo(grad_unit), PowerOfTwo(hess_unit),
                            static_cast<float>(PowerOfTwo(-grad_unit)),
                            static_cast<float>(PowerOfTwo(-hess_unit))};

    int const coarsest = Max(found.ForLightestLeaf(kLeastBits), NegligibleHessian() - kLeastBits);
    bool const holds =
        hess.Finest() <= coarsest && grad.Finest() <= UnitFor(found.plain_group, kLeastBits,
                                                              coarsest + Min(0, mean_value), found);
    if (!holds && control->refusal == Refusal::kNone) control->refusal = Refusal::kOutOfRange;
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
         sizeof(std::uint32_t) * CountExponents::kWords << band_bits);
}

void ChooseScales(GrowView const& g, int columns, std::uint32_t* counts, Scale* scales) {
  SplitRules const& rules = g.rules;
  // With vector leaves only the mean over the columns must reach `min_child_weight`.
  float const least_child = rules.vector_leaves ? 0 : Max(0.0F, rules.min_child_weight);
  Launch(PickScales{counts, Max(0.0F, rules.reg_lambda), least_child, rules.min_child_weight > 0,
                    rules.conventions.least_gain == 0, scales, g.control},
         columns, sizeof(PickScales::Shared));
}

}  // namespace sapwood
