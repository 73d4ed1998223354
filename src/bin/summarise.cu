#include "bin/summarise.h"
#include "primitives/ordered_bits.h"
#include "primitives/reduce.cuh"

namespace sapwood {
namespace {

using Tally = Summariser::Tally;

SAPWOOD_DEVICE std::uint32_t FeatureOf(std::uint64_t key) { return key >> 32; }

/// A thread strides over the cells and writes their keys and weights. A block counts its entries.
struct KeyCells {
  static constexpr int kThreads = 256;
  Cells cells;
  Keying k;

  SAPWOOD_DEVICE void operator()() const {
    auto const features = static_cast<std::uint32_t>(cells.chunk.columns);
    std::int64_t entries = 0;
    for (auto i = static_cast<std::uint32_t>(GridThread()); i < cells.count; i += GridSize()) {
      auto const [feature, value] = cells.At(i);
      if (feature >= features) k.census->stray = 1;
      if (value == Infinity() || value == -Infinity()) k.census->infinite = 1;
      bool kept = feature < features && !IsNaN(value);
      entries += kept ? 1 : 0;
      if (k.keys == nullptr) continue;
      if (k.row_weights != nullptr) {
        double const weight = k.row_weights[cells.RowOf(i)];
        k.weights[i] = static_cast<std::uint64_t>(Max(1.0, weight * k.units_per_weight));
        kept = kept && (weight > 0 || k.categorical[feature] != 0);
      }
      k.keys[i] =
          kept ? std::uint64_t{feature} << 32 | OrderedBits(value) : std::uint64_t{features} << 32;
    }
    entries = BlockReduce(entries, Plus{}, SharedMemory<WaveTotals<std::int64_t>>());
    if (ThreadIndex() == 0) AtomicAdd(&k.census->entries, entries);
  }
};

/// What the kernels below share. A run is a distinct key; its feature's runs are contiguous.
struct Thinning {
  std::uint64_t* keys;
  std::uint64_t* weights;
  std::uint64_t* run_keys;
  std::uint64_t* run_totals;  ///< Of all weights through the run, modulo 2^64.
  Tally* tallies;
  std::uint32_t* bounds;  ///< Each feature's first run and the one after its last.
  std::uint32_t* places;
  std::int64_t count;
  std::uint64_t weight_of_each;
  std::uint32_t features;
  int size;

  [[nodiscard]] SAPWOOD_DEVICE bool EndsRun(std::int64_t i) const {
    return i < count && FeatureOf(keys[i]) < features && (i + 1 == count || keys[i + 1] != keys[i]);
  }

  struct Share {
    std::uint64_t weight;
    bool kept;
  };

  /// A feature with too many runs has its running weight rounded to `size` steps, and keeps the
  /// runs at which that rises. So no rank moves by more than half a step.
  [[nodiscard]] SAPWOOD_DEVICE Share ShareOf(std::int64_t run) const {
    if (run >= static_cast<std::int64_t>(tallies[count].distinct)) return {0, false};
    std::int64_t const begin = bounds[2 * std::int64_t{FeatureOf(run_keys[run])}];
    std::int64_t const end = bounds[2 * std::int64_t{FeatureOf(run_keys[run])} + 1];
    std::uint64_t const base = begin == 0 ? 0 : run_totals[begin - 1];
    std::uint64_t const total = run_totals[end - 1] - base;
    std::uint64_t const step = end - begin <= size ? 1 : Max<std::uint64_t>(1, total / size);
    auto const rounded = [&](std::int64_t i) {
      if (i + 1 == end) return total;
      return i < begin ? 0 : Min(total, (run_totals[i] - base + step / 2) / step * step);
    };
    std::uint64_t const weight = rounded(run) - rounded(run - 1);
    return {weight, weight != 0 || run == begin || run + 1 == end};
  }
};

// In each of these a thread owns a key or a run, and one more thread the place after the last.

/// Writes what is scanned: the weight, and 1 at the end of a run.
struct TallyKeys {
  static constexpr int kThreads = 256;
  Thinning t;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i > t.count) return;
    std::uint64_t const weight =
        t.weight_of_each != 0 || i == t.count ? t.weight_of_each : t.weights[i];
    t.tallies[i] = {weight, t.EndsRun(i) ? 1U : 0U};
  }
};

/// Writes each run's key and running weight, and each feature's bounds.
struct ListRuns {
  static constexpr int kThreads = 256;
  Thinning t;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i >= t.count || FeatureOf(t.keys[i]) >= t.features) return;
    std::int64_t const feature = FeatureOf(t.keys[i]);
    auto const run = static_cast<std::uint32_t>(t.tallies[i].distinct);
    if (i == 0 || FeatureOf(t.keys[i - 1]) != feature) t.bounds[2 * feature] = run;
    if (!t.EndsRun(i)) return;
    t.run_keys[run] = t.keys[i];
    t.run_totals[run] = t.tallies[i + 1].weight;
    if (i + 1 == t.count || FeatureOf(t.keys[i + 1]) != feature)
      t.bounds[2 * feature + 1] = run + 1;
  }
};

/// Writes 1 for each run that is kept, which a scan turns into places.
struct MarkRuns {
  static constexpr int kThreads = 256;
  Thinning t;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() <= t.count) t.places[GridThread()] = t.ShareOf(GridThread()).kept ? 1 : 0;
  }
};

/// Moves the kept runs to their places.
struct KeepRuns {
  static constexpr int kThreads = 256;
  Thinning t;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const run = GridThread();
    if (run >= t.count || t.places[run] == t.places[run + 1]) return;
    t.keys[t.places[run]] = t.run_keys[run];
    t.weights[t.places[run]] = t.ShareOf(run).weight;
  }
};

}  // namespace

void MakeKeys(Cells const& cells, Keying const& keying) {
  Launch(KeyCells{cells, keying}, ResidentBlocks<KeyCells>(cells.count),
         sizeof(WaveTotals<std::int64_t>));
}

Summariser::Summariser(std::uint32_t features, int size)
    : features_{features}, size_{size}, bounds_(2 * std::size_t{features}) {}

KeySorter& Summariser::Reserve(std::int64_t count) {
  sorter_.Reserve(count);
  tallies_.Reserve(count + 1);
  places_.Reserve(count + 1);
  return sorter_;
}

void Summariser::Summarise(std::int64_t count, std::uint64_t weight_of_each) {
  int bits = 32;
  while (std::uint64_t{features_} >> (bits - 32) != 0) ++bits;
  sorter_.Sort(count, bits, weight_of_each == 0);
  count_ = count;
  Thinning const t{sorter_.Keys(),
                   sorter_.Values(),
                   sorter_.SpareKeys(),
                   sorter_.SpareValues(),
                   tallies_.data(),
                   bounds_.data(),
                   places_.data(),
                   count,
                   weight_of_each,
                   features_,
                   size_};
  std::int64_t const blocks = DivideUp(count + 1, TallyKeys::kThreads);
  Launch(TallyKeys{t}, blocks);
  ExclusiveScan(t.tallies, t.tallies, count + 1, Tally{}, Plus{}, &tally_scratch_);
  Launch(ListRuns{t}, blocks);
  Launch(MarkRuns{t}, blocks);
  ExclusiveScan(t.places, t.places, count + 1, 0U, Plus{}, &place_scratch_);
  Launch(KeepRuns{t}, blocks);
}

std::int64_t Summariser::Kept() const {
  std::uint32_t kept = 0;
  runtime::Copy(&kept, places_.data() + count_, sizeof kept);
  runtime::Wait();
  return kept;
}

}  // namespace sapwood
