// Histograms: for each node, target and bin, the sum of the gradients of the rows in it.
//
// Blocks add into accumulators of shared memory, which are 64-bit where the GPU has native adds of
// that width. Elsewhere they are 32-bit words. Each add then returns the old word, which shows
// whether it wrapped; what wrapped, and whatever of a value lies above 32 bits, goes straight to
// the 64-bit sum in device memory. Either way sums are exact, and nearly always cost two shared
// adds an accumulator.
#include "grow/filter.h"
#include "grow/fixed_point.cuh"
#include "grow/pieces.cuh"
#include "grow/stages.h"

namespace sapwood {
namespace {

/// Words start in mid-range, so that sums of either sign seldom wrap.
constexpr std::uint32_t kEmptyWord = 0x80000000U;

SAPWOOD_DEVICE std::uint32_t EmptyWord() { return HasWideSharedAtomics() ? 0 : kEmptyWord; }

/// The sum in the i-th accumulator of shared memory.
SAPWOOD_DEVICE std::int64_t AccumulatedAt(std::uint32_t i) {
  if (HasWideSharedAtomics()) return SharedMemory<std::int64_t>()[i];
  return std::int64_t{SharedMemory<std::uint32_t>()[i]} - kEmptyWord;
}

/// `sum` takes what the accumulator cannot hold.
SAPWOOD_DEVICE void Accumulate(std::uint32_t accumulator, std::int64_t* sum, std::int64_t value) {
  if (HasWideSharedAtomics()) {
    AtomicAdd(SharedMemory<std::int64_t>() + accumulator, value);
    return;
  }
  std::uint32_t* word = SharedMemory<std::uint32_t>() + accumulator;
  auto const low = static_cast<std::uint32_t>(value);
  std::int64_t const high = (value >> 32) + (AtomicAdd(word, low) > ~low ? 1 : 0);
  if (high != 0) AtomicAdd(sum, high * (1LL << 32));
}

SAPWOOD_DEVICE std::uint32_t RowOf(GrowView const& g, Piece const& piece, std::uint32_t i) {
  return piece.list_step == 0 ? static_cast<std::uint32_t>(piece.list_origin) + i
                              : g.list[piece.list_origin + std::int64_t{i} * piece.list_step];
}

/// A block adds one piece, for one target and one group of slots. A thread takes one strip of a
/// row, and adds the row's gradient to the bin that each of its slots names. Accumulators lie as
/// [code][grad, hess][slot], so each slot has its own banks; at step k a lane takes slot k ^ turn
/// of its strip, so lanes that are served together never meet, whatever the codes are.
///
/// Empty slots are added like any other, to accumulators that nothing reads. In a masked strip that
/// leaves the last bin of each slot without an accumulator, so it borrows one from the mask's own
/// bank.
template <bool kMasked>
struct BuildDense {
  static constexpr int kThreads = kMostBuildThreads;
  static constexpr int kNarrowSlots = 2 * kStripBytes;
  static_assert(kAccumulatorsBytes / kSlotCodes == 256,
                "A code's accumulators are found by ByteTimes256.");
  GrowView g;
  bool may_pace;

  /// `component` is 0 for the gradient, and 1 for the Hessian.
  SAPWOOD_DEVICE static std::uint32_t AccumulatorOf(std::uint32_t code, int component, int bank) {
    if (kMasked && code == kEmptyCode) {
      code = bank % kStripBytes;
      bank += kMaskedStripSlots - bank % kStripBytes;
    }
    return (2 * code + component) * GroupBytes() + bank;
  }

  /// For the slots whose bits are set in `full`.
  SAPWOOD_DEVICE static void AddLastBins(std::uint32_t full, Sum value, SlotLayout const* slots,
                                         Sum* histogram) {
    int const first_bank = HasWideSharedAtomics() ? 0 : (ThreadIndex() & 1) * kStripBytes;
    for (; full != 0; full &= full - 1) {
      int const k = LowestOne(full);
      Sum* sum = histogram + slots[k].first_bin + kEmptyCode;
      Accumulate(AccumulatorOf(kEmptyCode, 0, first_bank + k), &sum->grad, value.grad);
      Accumulate(AccumulatorOf(kEmptyCode, 1, first_bank + k), &sum->hess, value.hess);
    }
  }

  /// Sends the high parts of `value` to device memory for the steps in `steps`. `wrapped` has a bit
  /// for each step whose add wrapped.
  SAPWOOD_DEVICE static void AddHighParts(std::int64_t value, std::uint32_t wrapped,
                                          std::uint32_t steps, int turn, std::uint8_t const* strip,
                                          SlotLayout const* slots, std::int64_t* sums) {
    for (; steps != 0; steps &= steps - 1) {
      int const k = LowestOne(steps);
      SlotLayout const slot = slots[k ^ turn];
      std::uint32_t const code = strip[k ^ turn];
      if (code >= slot.bins || (kMasked && code == kEmptyCode)) continue;
      std::int64_t const high = (value >> 32) + (wrapped >> k & 1);
      AtomicAdd(sums + 2 * std::int64_t{slot.first_bin + code}, high * (1LL << 32));
    }
  }

  /// Twice `bits`, plus the carry out of a + b.
  SAPWOOD_DEVICE static std::uint32_t ShiftInCarry(std::uint32_t bits, std::uint32_t a,
                                                   std::uint32_t b) {
    return ((std::uint64_t{bits} << 32 | a) + (std::uint64_t{bits} << 32 | b)) >> 32;
  }

  /// The steps at which the high component of `value` and the wrap do not cancel.
  SAPWOOD_DEVICE static std::uint32_t OddSteps(std::int64_t value, std::uint32_t wrapped) {
    auto const high = static_cast<std::int32_t>(value >> 32);
    return high == 0 || high == -1 ? (wrapped ^ high) & 0xffffU : 0xffffU;
  }

  SAPWOOD_DEVICE static void AddWide(Words4 turned, Sum value, int turn) {
    SAPWOOD_UNROLL
    for (int k = 0; k < kStripBytes; ++k) {
      std::uint32_t const offset = ByteTimes256(turned.at[k / 4], (k ^ turn) & 3) | (k ^ turn) * 8;
      auto* accumulator = reinterpret_cast<std::int64_t*>(SharedMemory<std::byte>() + offset);
      AtomicAdd(accumulator, value.grad);
      AtomicAdd(accumulator + kStripBytes, value.hess);
    }
  }

  SAPWOOD_DEVICE static void AddStrip(Words4 strip, Sum value, std::uint8_t const* bytes,
                                      SlotLayout const* slots, Sum* histogram) {
    int const turn = (HasWideSharedAtomics() ? ThreadIndex() : ThreadIndex() >> 1) & 15;
    int const bank = (ThreadIndex() & 1) * kStripBytes + turn;
    if constexpr (kMasked) strip.at[3] |= 0xffff0000U;
    if ((turn & 4) != 0) strip = {{strip.at[1], strip.at[0], strip.at[3], strip.at[2]}};
    if ((turn & 8) != 0) strip = {{strip.at[2], strip.at[3], strip.at[0], strip.at[1]}};
    if (HasWideSharedAtomics()) return AddWide(strip, value, turn);

    auto const grad = static_cast<std::uint32_t>(value.grad);
    auto const hess = static_cast<std::uint32_t>(value.hess);
    std::uint32_t grad_wrapped = 0;
    std::uint32_t hess_wrapped = 0;
    SAPWOOD_UNROLL
    for (int k = kStripBytes - 1; k >= 0; --k) {
      // In bytes, so that the address costs two instructions.
      std::uint32_t const offset =
          (ByteTimes256(strip.at[k / 4], (k ^ turn) & 3) | bank * 4) ^ k * 4;
      auto* word = reinterpret_cast<std::uint32_t*>(SharedMemory<std::byte>() + offset);
      grad_wrapped = ShiftInCarry(grad_wrapped, AtomicAdd(word, grad), grad);
      hess_wrapped = ShiftInCarry(hess_wrapped, AtomicAdd(word + kNarrowSlots, hess), hess);
    }
    std::uint32_t const odd_grad = OddSteps(value.grad, grad_wrapped);
    std::uint32_t const odd_hess = OddSteps(value.hess, hess_wrapped);
    if ((odd_grad | odd_hess) == 0) return;
    AddHighParts(value.grad, grad_wrapped, odd_grad, turn, bytes, slots, &histogram->grad);
    AddHighParts(value.hess, hess_wrapped, odd_hess, turn, bytes, slots, &histogram->hess);
  }

  /// Holds the block back until all `blocks` have reached the step before. If they are not all
  /// running it waits in vain once, and then returns false.
  [[nodiscard]] SAPWOOD_DEVICE bool AwaitOthers(std::uint32_t step, std::uint32_t blocks) const {
    if (step-- == 0) return true;
    return AwaitBriefly(g.control->arrivals + step % kArrivalCounters,
                        (step / kArrivalCounters + 1) * blocks);
  }

  /// A piece's rows are dealt evenly into steps. A node's rows are scattered, so each brings its
  /// neighbours into the cache unused. But if all `paced` blocks take the same steps at the same
  /// time, they pass over the table together and those neighbours serve other nodes.
  SAPWOOD_DEVICE void AddRows(Piece const& piece, int group, int target,
                              std::uint32_t paced) const {
    // With one strip to a row, both halves of the banks serve it, for different rows.
    int const shift = g.bins.row_bytes == kStripBytes || GroupBytes() == kStripBytes ? 0 : 1;
    int const offset = group * GroupBytes() + (ThreadIndex() & shift) * kStripBytes;
    std::uint32_t const tile = BlockSize() >> shift;
    std::uint32_t const steps =
        DivideUp(paced != 0 ? g.control->piece_rows : DivideUp(piece.rows, piece.pieces), tile);
    std::uint32_t const run = paced != 0 ? DivideUp(piece.rows, steps * piece.pieces) : tile;
    std::uint32_t const stride = piece.pieces * run;
    int const column = piece.column + target;
    Scale const scale = g.gradients.scales[column];
    Sum* histogram = g.Histogram(piece.histogram, target);

    std::uint32_t const own = ThreadIndex() >> shift;
    std::uint32_t const end = own < run ? piece.rows : 0;
    std::uint32_t i = piece.index * run + own;
    auto const row_at = [&](std::uint32_t at) {
      return at < end ? RowOf(g, piece, at) : static_cast<std::uint32_t>(g.bins.first_row);
    };
    struct Loaded {
      Words4 strip;
      Gradient value;
      std::uint32_t row;
    };
    auto const bytes_of = [&](std::uint32_t row) {
      return g.bins.dense + std::uint64_t{row} * g.bins.row_bytes + offset;
    };
    auto const load = [&](std::uint32_t row) {
      return Loaded{*reinterpret_cast<Words4 const*>(bytes_of(row)), g.gradients.At(row, column),
                    row};
    };
    // While one row is added, the next is on its way, and so is the number of the one after.
    Loaded next = load(row_at(i));
    std::uint32_t later = row_at(i + stride);
    bool waits = paced != 0 && ThreadIndex() == BlockSize() - 1;
    for (std::uint32_t step = 0; step < steps; ++step, i += stride) {
      Loaded const now = next;
      next = load(later);
      later = row_at(i + 2 * stride);
      if (waits) AtomicAdd(g.control->arrivals + step % kArrivalCounters, 1U);
      if (i < end) {
        Sum const value = ToFixed(now.value, scale);
        SlotLayout const* slots = g.bins.slot_layout + offset;
        AddStrip(now.strip, value, bytes_of(now.row), slots, histogram);
        if constexpr (kMasked) AddLastBins(~now.strip.at[3] >> 16, value, slots, histogram);
      }
      if (waits) waits = AwaitOthers(step, paced);
      if (paced != 0) {
        SyncBlock();  // The others have caught up.
      } else {
        SyncWave();  // Left to itself, a lane that took the slow path may never rejoin the rest.
      }
    }
  }

  [[nodiscard]] SAPWOOD_DEVICE SlotLayout SlotOfBank(int group, int bank) const {
    return g.bins.slot_layout[(group * GroupBytes() + bank) % g.bins.row_bytes];
  }

  /// Four lanes add two bins of a slot, which is one sector of device memory.
  SAPWOOD_DEVICE void Flush(Piece const& piece, int group, int target) const {
    int const component = ThreadIndex() & 1;
    int const bank = ThreadIndex() >> 2 & (GroupBytes() - 1);
    int const per_pair = 4 * GroupBytes();
    SlotLayout const slot = SlotOfBank(group, bank);
    if (!InTree(g, piece.tree, static_cast<int>(slot.feature))) return;
    auto* sums =
        reinterpret_cast<std::int64_t*>(g.Histogram(piece.histogram, target) + slot.first_bin);
    for (std::uint32_t code = ThreadIndex() / per_pair * 2 + (ThreadIndex() >> 1 & 1);
         code < slot.bins; code += BlockSize() / per_pair * 2) {
      std::int64_t const sum = AccumulatedAt(AccumulatorOf(code, component, bank));
      if (sum != 0) AtomicAdd(sums + 2 * code + component, sum);
    }
  }

  /// Whether the tree sampled any of the group's features. Each wave finds the same answer.
  [[nodiscard]] SAPWOOD_DEVICE bool Wanted(int tree, int group) const {
    if (g.filter.by_tree == nullptr) return true;
    SlotLayout const slot = SlotOfBank(group, Lane() % GroupBytes());
    return Ballot(slot.bins != 0 && InTree(g, tree, static_cast<int>(slot.feature))) != 0;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const groups = Groups(g.bins);
    std::int64_t const per_piece = std::int64_t{groups} * g.targets;
    std::int64_t const items = g.control->pieces * per_piece;
    bool const paced = may_pace && items <= BlockCount();
    for (std::int64_t item = BlockIndex(); item < items; item += BlockCount()) {
      Piece const piece = g.pieces[item / per_piece];
      auto const within = static_cast<std::uint32_t>(item % per_piece);
      auto const group = static_cast<int>(within % groups);
      auto const target = static_cast<int>(within / groups);
      if (!Wanted(piece.tree, group)) continue;
      for (std::uint32_t i = ThreadIndex(); i < kAccumulatorsBytes / sizeof(Words4);
           i += BlockSize()) {
        SharedMemory<Words4>()[i] = {{EmptyWord(), EmptyWord(), EmptyWord(), EmptyWord()}};
      }
      SyncBlock();  // The accumulators are clear.
      AddRows(piece, group, target, paced ? static_cast<std::uint32_t>(items) : 0);
      SyncBlock();  // The accumulators are complete.
      Flush(piece, group, target);
      SyncBlock();  // The accumulators have been read.
    }
  }
};

/// A block adds one piece for one target, and `1 << team_bits` lanes share a row. The first
/// `SharedBins()` bins are added in shared memory, and the rest in device memory.
struct BuildSparse {
  static constexpr int kThreads = kMostBuildThreads;
  GrowView g;
  std::uint32_t shared_bytes;
  int team_bits;

  [[nodiscard]] SAPWOOD_DEVICE std::uint32_t SharedBins() const {
    return Min(g.bins.total_bins, shared_bytes / (HasWideSharedAtomics() ? 16 : 8));
  }

  SAPWOOD_DEVICE void AddRows(Piece const& piece, int target) const {
    std::uint32_t const shared_bins = SharedBins();
    Sum* histogram = g.Histogram(piece.histogram, target);
    Scale const scale = g.gradients.scales[piece.column + target];
    std::uint32_t const tile = BlockSize() >> team_bits;
    for (std::uint32_t i = piece.index * tile + (ThreadIndex() >> team_bits); i < piece.rows;
         i += piece.pieces * tile) {
      std::uint32_t const row = RowOf(g, piece, i);
      Sum const value = ToFixed(g.gradients.At(row, piece.column + target), scale);
      std::int64_t const end = g.bins.row_offsets[row + 1];
      for (std::int64_t at = g.bins.row_offsets[row] + ThreadIndex() % (1 << team_bits); at < end;
           at += 1 << team_bits) {
        std::uint32_t const bin = g.bins.entries[at];
        if (bin < shared_bins) {
          Accumulate(bin, &histogram[bin].grad, value.grad);
          Accumulate(shared_bins + bin, &histogram[bin].hess, value.hess);
        } else {
          AtomicAdd(histogram + bin, value);
        }
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const shared_bins = SharedBins();
    std::int64_t const items = std::int64_t{g.control->pieces} * g.targets;
    for (std::int64_t item = BlockIndex(); item < items; item += BlockCount()) {
      Piece const piece = g.pieces[item / g.targets];
      auto const target = static_cast<int>(item % g.targets);
      for (std::uint32_t i = ThreadIndex(); i < shared_bytes / 4; i += BlockSize()) {
        SharedMemory<std::uint32_t>()[i] = EmptyWord();
      }
      SyncBlock();  // The accumulators are clear.
      AddRows(piece, target);
      SyncBlock();  // The accumulators are complete.
      auto* sums = reinterpret_cast<std::int64_t*>(g.Histogram(piece.histogram, target));
      for (std::uint32_t i = ThreadIndex(); i < 2 * shared_bins; i += BlockSize()) {
        std::int64_t const sum = AccumulatedAt(i % 2 * shared_bins + i / 2);
        if (sum != 0) AtomicAdd(sums + i, sum);
      }
      SyncBlock();  // The accumulators have been read.
    }
  }
};

}  // namespace

void BuildHistograms(GrowView const& g, Pass const& pass, std::int64_t entries) {
  BuildGrid const grid{runtime::CurrentLimits(), g, pass};
  if (g.bins.dense == nullptr) {
    int team_bits = 0;
    while (team_bits < kMostSparseTeamBits && g.bins.rows << (team_bits + 1) <= entries)
      ++team_bits;
    auto const bytes =
        static_cast<std::uint32_t>(Min(sizeof(Sum) * g.bins.total_bins, kAccumulatorsBytes));
    Launch(BuildSparse{g, bytes, team_bits}, grid.blocks, bytes, grid.threads);
  } else if (g.bins.masked) {
    Launch(BuildDense<true>{g, grid.paced}, grid.blocks, kAccumulatorsBytes, grid.threads);
  } else {
    Launch(BuildDense<false>{g, grid.paced}, grid.blocks, kAccumulatorsBytes, grid.threads);
  }
}

}  // namespace sapwood
