#include <vector>

#include "bin/row_order.h"
#include "bin/symbols.cuh"
#include "primitives/search.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

enum RowFault : std::uint8_t { kUnsorted, kRepeated, kRowFaults };

/// A symbol's table-wide bin. One that is missing becomes `total_bins`, and so sorts last.
SAPWOOD_DEVICE std::uint32_t BinOrEnd(PageView const& page, std::int64_t i,
                                      std::uint32_t total_bins) {
  std::uint32_t const symbol = Symbol(page, i);
  return symbol == page.null ? total_bins : Min(symbol, total_bins);
}

/// Eight lanes own a row, and compare each entry with the one before.
struct FindRowFaults {
  static constexpr int kThreads = 256;
  static constexpr int kTeam = 8;
  PageView page;
  std::uint32_t total_bins;
  std::uint32_t const* feature_of_bin;
  std::uint32_t* faults;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() / kTeam;
    if (row >= page.rows) return;
    std::int64_t const end = RowStart(page, row + 1);
    for (std::int64_t i = RowStart(page, row) + 1 + ThreadIndex() % kTeam; i < end; i += kTeam) {
      std::uint32_t const before = BinOrEnd(page, i - 1, total_bins);
      std::uint32_t const bin = BinOrEnd(page, i, total_bins);
      if (bin == total_bins) continue;
      if (bin < before) {
        faults[kUnsorted] = 1;
      } else if (feature_of_bin[bin] == feature_of_bin[before]) {
        faults[kRepeated] = 1;
      }
    }
  }
};

/// A thread owns a symbol, whose key is row << bin_bits | bin.
struct KeySymbols {
  static constexpr int kThreads = 256;
  PageView page;
  std::int64_t count;
  std::uint32_t total_bins;
  int bin_bits;
  std::uint64_t* keys;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i >= count) return;
    std::uint64_t const row =
        page.row_offsets == nullptr
            ? i / page.row_stride
            : CountAtMost(page.row_offsets, page.rows, page.row_offsets[0] + i) - 1;
    keys[i] = row << bin_bits | BinOrEnd(page, i, total_bins);
  }
};

/// A thread owns a sorted key, and takes the bin back out of it.
struct UnkeySymbols {
  static constexpr int kThreads = 256;
  std::uint64_t const* keys;
  std::int64_t count;
  int bin_bits;
  std::uint32_t* symbols;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= count) return;
    symbols[GridThread()] = keys[GridThread()] & ((std::uint64_t{1} << bin_bits) - 1);
  }
};

int BitsToHold(std::uint64_t most) {
  int bits = 0;
  while (most >> bits != 0) ++bits;
  return bits;
}

std::int64_t SymbolCount(PageView const& page) {
  if (page.row_offsets == nullptr) return page.rows * page.row_stride;
  std::int64_t first = 0;
  std::int64_t end = 0;
  runtime::Copy(&first, page.row_offsets, sizeof first);
  runtime::Copy(&end, page.row_offsets + page.rows, sizeof end);
  runtime::Wait();
  return end - first;
}

}  // namespace

bool RowOrder::InOrder(PageView const& page) {
  if (faults_.size() == 0) {
    std::vector<std::uint32_t> features;
    for (std::uint32_t f = 0; f + 1 < cuts_.offsets.size(); ++f) {
      features.resize(cuts_.offsets[f + 1], f);
    }
    feature_of_bin_ = Buffer<std::uint32_t>{features};
    faults_ = Buffer<std::uint32_t>(kRowFaults);
  }
  faults_.Zero();
  Launch(FindRowFaults{page, cuts_.offsets.back(), feature_of_bin_.data(), faults_.data()},
         DivideUp(page.rows * FindRowFaults::kTeam, FindRowFaults::kThreads));
  std::vector<std::uint32_t> const faults = faults_.ToHost();
  if (faults[kRepeated] != 0) {
    throw Unsupported{
        "a row of the sparse matrix repeats a column; SciPy's sum_duplicates merges them"};
  }
  return faults[kUnsorted] == 0;
}

PageView RowOrder::Sort(PageView const& page) {
  std::uint32_t const total_bins = cuts_.offsets.back();
  std::int64_t const count = SymbolCount(page);
  int const bin_bits = BitsToHold(total_bins);
  sorter_.Reserve(count);
  symbols_.Reserve(count);
  Launch(KeySymbols{page, count, total_bins, bin_bits, sorter_.Keys()},
         DivideUp(count, KeySymbols::kThreads));
  sorter_.Sort(count, bin_bits + BitsToHold(page.rows - 1), false);
  Launch(UnkeySymbols{sorter_.Keys(), count, bin_bits, symbols_.data()},
         DivideUp(count, UnkeySymbols::kThreads));
  auto const* bytes = reinterpret_cast<std::uint8_t const*>(symbols_.data());
  return {bytes, page.row_offsets, page.rows, page.row_stride, 32, total_bins, false, false, 0};
}

PageView RowOrder::Apply(PageView const& page) {
  if (page.by_feature || InOrder(page)) return page;
  PageView const sorted = Sort(page);
  InOrder(sorted);  // Repeats have become neighbours.
  return sorted;
}

}  // namespace sapwood
