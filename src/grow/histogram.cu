// Histograms: for each node, target and bin, the sum of the gradients of the rows in it.
//
// Blocks add into 32-bit words of shared memory. Each add returns the old word, which shows whether
// it wrapped; what wrapped, and whatever of a value lies above 32 bits, goes straight to the 64-bit
// sum in device memory. So sums are exact, and nearly always cost two shared adds a cell.
#include "grow/filter.h"
#include "grow/fixed_point.cuh"
#include "grow/stages.h"
#include "primitives/reduce.cuh"

namespace sapwood {
namespace {

constexpr int kBuildThreads = 512;
constexpr int kBuildBlocksPerProcessor = 2;
/// Clearing and flushing a block's cells costs about as much as adding this many rows.
constexpr std::uint32_t kLeastPieceRows = 1024;
/// With more nodes than blocks, pieces are cut this much finer, to even out the blocks' loads.
constexpr int kPiecesPerBlock = 4;
/// Words start in mid-range, so that sums of either sign seldom wrap.
constexpr std::uint32_t kEmptyWord = 0x80000000U;

constexpr int kGroupBytes = 2 * kUnitBytes;

SAPWOOD_HOST_DEVICE std::uint32_t Groups(BinsView const& bins) {
  return bins.dense == nullptr ? 1 : DivideUp(bins.row_bytes, kGroupBytes);
}

std::uint32_t BuildBlocks() {
  auto const& limits = runtime::CurrentLimits();
  return limits.processors *
         Min(kBuildBlocksPerProcessor, Max(1, limits.threads_per_processor / kBuildThreads));
}

SAPWOOD_DEVICE std::uint32_t RowOf(GrowView const& g, Piece const& piece, std::uint32_t i) {
  return piece.list_step == 0 ? i : g.list[piece.list_origin + std::int64_t{i} * piece.list_step];
}

/// Block 0 cuts the pass into pieces. The others clear the slots that will be built.
struct Prepare {
  static constexpr int kThreads = 256;
  static constexpr std::uint32_t kClearedPerBlock = 8 * kThreads;
  struct Load {
    std::int64_t rows;
    std::int64_t nodes;
    SAPWOOD_DEVICE Load operator+(Load that) const {
      return {rows + that.rows, nodes + that.nodes};
    }
  };
  union Shared {
    WaveTotals<Load> loads;
    WaveTotals<std::uint64_t> counts;
    WaveTotals<std::uint32_t> pieces;
  };
  GrowView g;
  Pass pass;
  std::uint32_t build_blocks;

  SAPWOOD_DEVICE void OpenLevel() const {
    Control& control = *g.control;
    Level const& level = control.levels[pass.depth & 1];
    control.levels[~pass.depth & 1] = {0, level.first_node + level.nodes, 0, {}};
    control.free_head = Min(control.free_head, control.free_limit);
    control.free_limit = control.free_tail;
  }

  [[nodiscard]] SAPWOOD_DEVICE Node& NodeAt(std::int64_t i) const {
    int const shift = pass.Sides() - 1;
    return g.nodes[pass.FirstNode(i >> shift) + (i & shift)];
  }

  /// If all pieces can run at once they sweep the table in step, and share what they read. Each
  /// node's last piece is short, so a few sizes are tried for the smallest at which they still can.
  [[nodiscard]] SAPWOOD_DEVICE std::uint32_t PieceRows(std::int64_t nodes, Load load) const {
    auto const size_for = [&](std::int64_t parts) {
      return Max(kLeastPieceRows, static_cast<std::uint32_t>(DivideUp(load.rows, parts)));
    };
    std::uint32_t const per_piece = Groups(g.bins) * g.targets;
    std::int64_t const at_once = build_blocks / per_piece;
    if (at_once < 2 * load.nodes || load.nodes == 0) {
      return size_for(DivideUp(kPiecesPerBlock * build_blocks, per_piece));
    }
    constexpr int kTries = 4;
    auto const tried = [&](int k) { return size_for(at_once - load.nodes * (3 + k) / 8); };
    std::uint32_t const safe = size_for(at_once - load.nodes + 1);
    if (safe == kLeastPieceRows || load.nodes == 1) return safe;
    std::uint64_t counts = 0;  // Sixteen bits for each try.
    for (std::int64_t i = ThreadIndex(); i < nodes; i += kThreads) {
      std::uint32_t const rows = NodeAt(i).derived ? 0 : NodeAt(i).rows;
      SAPWOOD_UNROLL
      for (int k = 0; k < kTries; ++k) counts += std::uint64_t{DivideUp(rows, tried(k))} << 16 * k;
    }
    counts = BlockReduce(counts, Plus{}, &SharedMemory<Shared>()->counts);
    for (int k = 0; k < kTries; ++k) {
      if (static_cast<std::int64_t>(counts >> 16 * k & 0xffff) <= at_once) return tried(k);
    }
    return safe;
  }

  SAPWOOD_DEVICE void CutPieces(std::int64_t nodes) const {
    auto& shared = *SharedMemory<Shared>();
    Load load{};
    for (std::int64_t i = ThreadIndex(); i < nodes; i += kThreads) {
      Node& node = NodeAt(i);
      if (node.derived) {
        node.rows = g.nodes[node.parent].rows - NodeAt(i ^ 1).rows;
      } else {
        load = load + Load{node.rows, 1};
      }
    }
    load = BlockReduce(load, Plus{}, &shared.loads);
    std::uint32_t const piece_rows = PieceRows(nodes, load);
    auto const pieces_of = [&](std::int64_t i) {
      return NodeAt(i).derived ? 0 : DivideUp(NodeAt(i).rows, piece_rows);
    };
    auto const write = [&](std::int64_t i, std::uint32_t before) {
      Node const node = NodeAt(i);
      std::uint32_t const pieces = pieces_of(i);
      int const shift = pass.Sides() - 1;
      std::int32_t const slot = pass.Slot(g, i >> shift, static_cast<int>(i & shift));
      std::int32_t const column = g.tree_states[node.tree].column;
      for (std::uint32_t k = 0; k < pieces; ++k) {
        g.pieces[before + k] = {node.list_origin, node.rows,      k,     pieces, slot,
                                node.tree,        node.list_step, column};
      }
    };
    std::uint32_t const total =
        BlockScanRange(0, nodes, 0U, 0U, Plus{}, pieces_of, write, &shared.pieces);
    if (ThreadIndex() == 0) g.control->pieces = total;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const nodes = std::int64_t{pass.Count(g)} * pass.Sides();
    if (BlockIndex() == 0) {
      if (ThreadIndex() == kThreads - 1 && pass.kind == kKeptJob) OpenLevel();
      CutPieces(nodes);
      return;
    }
    int const shift = pass.Sides() - 1;
    std::int64_t const cells = std::int64_t{g.bins.total_bins} * g.targets;
    std::int64_t const parts = DivideUp(cells, kClearedPerBlock);
    for (std::int64_t item = BlockIndex() - 1; item < nodes * parts; item += BlockCount() - 1) {
      std::int64_t const i = item / parts;
      if (NodeAt(i).derived) continue;
      Sum* histogram = g.Histogram(pass.Slot(g, i >> shift, static_cast<int>(i & shift)), 0);
      std::int64_t const begin = (item - i * parts) * kClearedPerBlock;
      std::int64_t const end = Min(cells, begin + kClearedPerBlock);
      for (std::int64_t at = begin + ThreadIndex(); at < end; at += kThreads) histogram[at] = {};
    }
  }
};

/// A block adds one piece, for one target and one group of 32 slots. A thread takes one unit of a
/// row. Words lie as [code][grad, hess][slot], so a slot is a bank; at step k a lane takes slot
/// k ^ turn of its unit, so the 32 lanes always meet 32 banks, whatever the codes are.
template <bool kMasked>
struct BuildDense {
  static constexpr int kThreads = kBuildThreads;
  static constexpr int kBlocksPerProcessor = kBuildBlocksPerProcessor;
  static constexpr int kWordsPerCode = 2 * kGroupBytes;
  static constexpr int kWords = kSlotCodes * kWordsPerCode;
  GrowView g;

  /// Sends the high parts of `value` to device memory for the steps in `steps`. `wrapped` has a bit
  /// for each step whose add wrapped.
  SAPWOOD_DEVICE static void AddHighParts(std::int64_t value, std::uint32_t wrapped,
                                          std::uint32_t steps, int turn, std::uint8_t const* unit,
                                          SlotLayout const* slots, std::int64_t* sums) {
    for (; steps != 0; steps &= steps - 1) {
      int const k = LowestOne(steps);
      SlotLayout const slot = slots[k ^ turn];
      std::uint32_t const code = unit[k ^ turn];
      if (code >= slot.bins) continue;
      std::int64_t const high = (value >> 32) + (wrapped >> k & 1);
      AtomicAdd(sums + 2 * std::int64_t{slot.first_bin + code}, high * (1LL << 32));
    }
  }

  /// Twice `bits`, plus the carry out of a + b.
  SAPWOOD_DEVICE static std::uint32_t ShiftInCarry(std::uint32_t bits, std::uint32_t a,
                                                   std::uint32_t b) {
    return ((std::uint64_t{bits} << 32 | a) + (std::uint64_t{bits} << 32 | b)) >> 32;
  }

  /// The steps at which the high part of `value` and the wrap do not cancel.
  SAPWOOD_DEVICE static std::uint32_t OddSteps(std::int64_t value, std::uint32_t wrapped) {
    auto const high = static_cast<std::int32_t>(value >> 32);
    return high == 0 || high == -1 ? (wrapped ^ high) & 0xffffU : 0xffffU;
  }

  SAPWOOD_DEVICE static void AddUnit(Words4 unit, Sum value, std::uint8_t const* bytes,
                                     SlotLayout const* slots, Sum* histogram) {
    int const turn = ThreadIndex() >> 1 & 15;
    int const bank = (ThreadIndex() & 1) * kUnitBytes + turn;
    std::uint32_t present = 0xffff;
    if constexpr (kMasked) {  // Bit k comes to stand for step k.
      present = unit.at[3] >> 16;
      if ((turn & 1) != 0) present = (present & 0x5555) << 1 | (present >> 1 & 0x5555);
      if ((turn & 2) != 0) present = (present & 0x3333) << 2 | (present >> 2 & 0x3333);
      if ((turn & 4) != 0) present = (present & 0x0f0f) << 4 | (present >> 4 & 0x0f0f);
      if ((turn & 8) != 0) present = (present & 0x00ff) << 8 | present >> 8;
    }
    if ((turn & 4) != 0) unit = {{unit.at[1], unit.at[0], unit.at[3], unit.at[2]}};
    if ((turn & 8) != 0) unit = {{unit.at[2], unit.at[3], unit.at[0], unit.at[1]}};
    auto const grad = static_cast<std::uint32_t>(value.grad);
    auto const hess = static_cast<std::uint32_t>(value.hess);
    std::uint32_t grad_wrapped = 0;
    std::uint32_t hess_wrapped = 0;
    SAPWOOD_UNROLL
    for (int k = kUnitBytes - 1; k >= 0; --k) {
      // In bytes, so that the address costs two instructions.
      static_assert(sizeof(std::uint32_t) * kWordsPerCode == 256);
      std::uint32_t const offset =
          (ByteTimes256(unit.at[k / 4], (k ^ turn) & 3) | bank * 4) ^ k * 4;
      auto* word = reinterpret_cast<std::uint32_t*>(SharedMemory<std::byte>() + offset);
      std::uint32_t const adds = kMasked ? present >> k & 1 : 1;
      grad_wrapped = ShiftInCarry(grad_wrapped, AtomicAdd(word, adds * grad), grad);
      hess_wrapped = ShiftInCarry(hess_wrapped, AtomicAdd(word + kGroupBytes, adds * hess), hess);
    }
    std::uint32_t const odd_grad = OddSteps(value.grad, grad_wrapped) & present;
    std::uint32_t const odd_hess = OddSteps(value.hess, hess_wrapped) & present;
    if ((odd_grad | odd_hess) == 0) return;
    AddHighParts(value.grad, grad_wrapped, odd_grad, turn, bytes, slots, &histogram->grad);
    AddHighParts(value.hess, hess_wrapped, odd_hess, turn, bytes, slots, &histogram->hess);
  }

  SAPWOOD_DEVICE void AddRows(Piece const& piece, int group, int target) const {
    // With one unit to a row, both halves of the banks serve it, for different rows.
    int const shift = g.bins.row_bytes == kUnitBytes ? 0 : 1;
    int const offset = group * kGroupBytes + (ThreadIndex() & shift) * kUnitBytes;
    std::uint32_t const tile = kThreads >> shift;
    std::uint32_t const step = piece.pieces * tile;
    int const column = piece.column + target;
    Scale const scale = g.gradients.scales[column];
    Sum* histogram = g.Histogram(piece.slot, target);
    std::uint32_t i = piece.index * tile + (ThreadIndex() >> shift);
    auto const row_at = [&](std::uint32_t at) { return RowOf(g, piece, Min(at, piece.rows - 1)); };
    struct Loaded {
      Words4 unit;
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
    std::uint32_t later = row_at(i + step);
    for (; i < piece.rows; i += step) {
      Loaded const now = next;
      next = load(later);
      later = row_at(i + 2 * step);
      AddUnit(now.unit, ToFixed(now.value, scale), bytes_of(now.row), g.bins.slot_layout + offset,
              histogram);
    }
  }

  [[nodiscard]] SAPWOOD_DEVICE SlotLayout SlotOfBank(int group, int bank) const {
    return g.bins.slot_layout[(group * kGroupBytes + bank) % g.bins.row_bytes];
  }

  /// Four lanes add two bins of a slot, which is one sector of device memory.
  SAPWOOD_DEVICE void Flush(Piece const& piece, int group, int target) const {
    int const part = ThreadIndex() & 1;
    int const bank = ThreadIndex() >> 2 & 31;
    SlotLayout const slot = SlotOfBank(group, bank);
    if (!InTree(g, piece.tree, static_cast<int>(slot.feature))) return;
    auto* sums = reinterpret_cast<std::int64_t*>(g.Histogram(piece.slot, target) + slot.first_bin);
    std::uint32_t const* words = SharedMemory<std::uint32_t>() + part * kGroupBytes + bank;
    for (std::uint32_t code = (ThreadIndex() >> 7) * 2 + (ThreadIndex() >> 1 & 1); code < slot.bins;
         code += kThreads / 64) {
      std::int64_t const sum = std::int64_t{words[code * kWordsPerCode]} - kEmptyWord;
      if (sum != 0) AtomicAdd(sums + 2 * code + part, sum);
    }
  }

  /// Whether the tree sampled any of the group's features. Each wave finds the same answer.
  [[nodiscard]] SAPWOOD_DEVICE bool Wanted(int tree, int group) const {
    if (g.filter.by_tree == nullptr) return true;
    SlotLayout const slot = SlotOfBank(group, Lane() % kGroupBytes);
    return Ballot(slot.bins != 0 && InTree(g, tree, static_cast<int>(slot.feature))) != 0;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const groups = Groups(g.bins);
    std::int64_t const per_piece = std::int64_t{groups} * g.targets;
    std::int64_t const items = g.control->pieces * per_piece;
    for (std::int64_t item = BlockIndex(); item < items; item += BlockCount()) {
      Piece const piece = g.pieces[item / per_piece];
      auto const within = static_cast<std::uint32_t>(item % per_piece);
      auto const group = static_cast<int>(within % groups);
      auto const target = static_cast<int>(within / groups);
      if (!Wanted(piece.tree, group)) continue;
      for (int i = ThreadIndex(); i < kWords / 4; i += kThreads) {
        SharedMemory<Words4>()[i] = {{kEmptyWord, kEmptyWord, kEmptyWord, kEmptyWord}};
      }
      SyncBlock();  // The words are clear.
      AddRows(piece, group, target);
      SyncBlock();  // The words are complete.
      Flush(piece, group, target);
      SyncBlock();  // The words have been read.
    }
  }
};

/// A block adds one piece for one target, and `1 << team_bits` lanes share a row. The first
/// `shared_bins` bins are added in shared memory, and the rest in device memory.
struct BuildSparse {
  static constexpr int kThreads = kBuildThreads;
  static constexpr std::uint32_t kMaxSharedBins = 8192;
  GrowView g;
  std::uint32_t shared_bins;
  int team_bits;

  SAPWOOD_DEVICE static void Add(std::uint32_t* word, std::int64_t* sum, std::int64_t value) {
    auto const low = static_cast<std::uint32_t>(value);
    std::int64_t const high = (value >> 32) + (AtomicAdd(word, low) > ~low ? 1 : 0);
    if (high != 0) AtomicAdd(sum, high * (1LL << 32));
  }

  SAPWOOD_DEVICE void AddRows(Piece const& piece, int target) const {
    auto* words = SharedMemory<std::uint32_t>();
    Sum* histogram = g.Histogram(piece.slot, target);
    Scale const scale = g.gradients.scales[piece.column + target];
    std::uint32_t const tile = kThreads >> team_bits;
    for (std::uint32_t i = piece.index * tile + (ThreadIndex() >> team_bits); i < piece.rows;
         i += piece.pieces * tile) {
      std::uint32_t const row = RowOf(g, piece, i);
      Sum const value = ToFixed(g.gradients.At(row, piece.column + target), scale);
      std::int64_t const end = g.bins.row_offsets[row + 1];
      for (std::int64_t at = g.bins.row_offsets[row] + ThreadIndex() % (1 << team_bits); at < end;
           at += 1 << team_bits) {
        std::uint32_t const bin = g.bins.entries[at];
        if (bin < shared_bins) {
          Add(words + bin, &histogram[bin].grad, value.grad);
          Add(words + shared_bins + bin, &histogram[bin].hess, value.hess);
        } else {
          AtomicAdd(histogram + bin, value);
        }
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    auto* words = SharedMemory<std::uint32_t>();
    std::int64_t const items = std::int64_t{g.control->pieces} * g.targets;
    for (std::int64_t item = BlockIndex(); item < items; item += BlockCount()) {
      Piece const piece = g.pieces[item / g.targets];
      auto const target = static_cast<int>(item % g.targets);
      for (std::uint32_t i = ThreadIndex(); i < 2 * shared_bins; i += kThreads)
        words[i] = kEmptyWord;
      SyncBlock();  // The words are clear.
      AddRows(piece, target);
      SyncBlock();  // The words are complete.
      auto* sums = reinterpret_cast<std::int64_t*>(g.Histogram(piece.slot, target));
      for (std::uint32_t i = ThreadIndex(); i < 2 * shared_bins; i += kThreads) {
        std::int64_t const sum = std::int64_t{words[i % 2 * shared_bins + i / 2]} - kEmptyWord;
        if (sum != 0) AtomicAdd(sums + i, sum);
      }
      SyncBlock();  // The words have been read.
    }
  }
};

}  // namespace

std::size_t MaxPieces(std::size_t jobs) {
  return 2 * jobs + std::size_t{kPiecesPerBlock} * BuildBlocks() + 1;
}

void PreparePass(GrowView const& g, Pass const& pass) {
  std::int64_t const parts =
      DivideUp(std::int64_t{g.bins.total_bins} * g.targets, Prepare::kClearedPerBlock);
  Launch(Prepare{g, pass, BuildBlocks()},
         1 + ResidentBlocks<Prepare>(parts * pass.max_jobs * pass.Sides(), 1),
         sizeof(Prepare::Shared));
}

void BuildHistograms(GrowView const& g, std::int64_t entries) {
  constexpr std::size_t kDenseBytes = BuildDense<false>::kWords * sizeof(std::uint32_t);
  if (g.bins.dense == nullptr) {
    int team_bits = 0;
    while (team_bits < 5 && g.bins.rows << (team_bits + 1) <= entries) ++team_bits;
    std::uint32_t const shared_bins = Min(g.bins.total_bins, BuildSparse::kMaxSharedBins);
    Launch(BuildSparse{g, shared_bins, team_bits}, BuildBlocks(),
           2 * sizeof(std::uint32_t) * shared_bins);
  } else if (g.bins.masked) {
    Launch(BuildDense<true>{g}, BuildBlocks(), kDenseBytes);
  } else {
    Launch(BuildDense<false>{g}, BuildBlocks(), kDenseBytes);
  }
}

}  // namespace sapwood
