#include "bin/repack.h"
#include "bin/symbols.cuh"
#include "primitives/scan.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A thread owns a cell, and finds its bin. A value beyond its feature's cuts takes the nearest
/// bin, as in XGBoost.
struct FindBins {
  static constexpr int kThreads = 256;
  Cells cells;
  BinsView matrix;
  std::uint32_t* symbols;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= cells.count) return;
    auto const [feature, value] = cells.At(static_cast<std::uint32_t>(GridThread()));
    std::uint32_t symbol = ~0U;
    if (!IsNaN(value) && feature < static_cast<std::uint32_t>(matrix.features)) {
      FeatureLayout const layout = matrix.feature_layout[feature];
      symbol = layout.categorical_index >= 0
                   ? static_cast<std::uint32_t>(
                         Max(0.0F, Min(value, static_cast<float>(layout.bins - 1))))
                   : CountAtMost(matrix.cuts + layout.first_bin, layout.bins - 1, value);
      if (cells.row_offsets != nullptr) symbol += layout.first_bin;
    }
    symbols[GridThread()] = symbol;
  }
};

/// A thread owns one field of one row, which may lie across two words.
struct Widen {
  static constexpr int kThreads = 256;
  BitFieldBins bins;
  std::int64_t first_row;
  std::int64_t count;
  bool by_feature;
  std::uint32_t* symbols;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= count) return;
    std::int64_t const row = GridThread() / bins.row_stride;
    BitField const field = bins.fields[GridThread() - row * bins.row_stride];
    std::int64_t const bit = (first_row + row) * bins.row_bits + field.first_bit;
    std::uint64_t const mask = std::uint64_t{field.mask} << bit % 32;
    std::uint64_t pair = mask == 0 ? 0 : bins.words[bit / 32];
    if (mask >> 32 != 0) pair |= std::uint64_t{bins.words[bit / 32 + 1]} << 32;
    auto const symbol = static_cast<std::uint32_t>((pair & mask) >> bit % 32);
    bool const missing = bins.has_missing && symbol == field.mask;
    symbols[GridThread()] = missing ? ~0U : symbol + (by_feature ? 0 : field.first_bin);
  }
};

/// A thread owns a slot, and writes the place of each of its bins.
struct FindPlaces {
  static constexpr int kThreads = 128;
  BinsView matrix;
  BinPlace* places;

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= matrix.row_bytes) return;
    auto const byte = static_cast<std::uint32_t>(GridThread());
    SlotLayout const slot = matrix.slot_layout[byte];
    for (std::uint32_t code = 0; code < slot.bins; ++code) {
      places[slot.first_bin + code] = {byte, code};
    }
  }
};

/// A thread owns one strip of one row, and reads the symbol of each of its slots.
struct Gather {
  static constexpr int kThreads = 256;
  PageView page;
  BinsView matrix;
  Words4* out;

  SAPWOOD_DEVICE void operator()() const {
    int const strips = static_cast<int>(matrix.row_bytes / kStripBytes);
    std::int64_t const row = GridThread() / strips;
    if (row >= page.rows) return;
    SlotLayout const* slots = matrix.slot_layout + (GridThread() - row * strips) * kStripBytes;
    Words4 strip{};
    std::uint32_t mask = 0;
    SAPWOOD_UNROLL
    for (int k = 0; k < kStripBytes; ++k) {
      SlotLayout const slot = slots[k];
      std::uint32_t code = ~0U;
      if (slot.bins != 0) {
        std::uint32_t const bin = Symbol(page, row * page.row_stride + slot.feature);
        if (bin != page.null) code = bin - slot.first_feature_bin;
      }
      mask |= (code < slot.bins && code == kEmptyCode ? 0U : 1U) << k;
      strip.at[k / 4] |= (code < slot.bins ? code : kEmptyCode) << (k % 4 * 8);
    }
    if (matrix.masked) strip.at[3] = (strip.at[3] & 0xffffU) | mask << 16;
    out[GridThread()] = strip;
  }
};

/// A wave owns a row, which starts out empty. A lane writes one entry at a time to its slot.
struct Scatter {
  static constexpr int kThreads = 256;
  PageView page;
  BinsView matrix;
  BinPlace const* places;
  std::uint8_t* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = BlockIndex() * WaveCount() + WaveIndex();
    if (row >= page.rows) return;
    std::uint8_t* own = out + row * matrix.row_bytes;
    std::int64_t const end = RowStart(page, row + 1);
    for (std::int64_t i = RowStart(page, row) + Lane(); i < end; i += WaveSize()) {
      std::uint32_t const bin = Symbol(page, i);
      if (bin >= matrix.total_bins) continue;
      BinPlace const place = places[bin];
      own[place.byte] = static_cast<std::uint8_t>(place.code);
      if (matrix.masked && place.code == kEmptyCode) {
        AtomicAnd(reinterpret_cast<std::uint32_t*>(own) + (place.byte / 4 | 3),
                  ~(0x10000U << place.byte % kStripBytes));
      }
    }
  }
};

/// A thread owns a row: out[byte * stride + row] = that byte of it.
struct TransposeRows {
  static constexpr int kThreads = 256;
  BinsView matrix;
  std::uint32_t bytes;
  std::int64_t stride;
  std::uint8_t* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= matrix.rows) return;
    auto const* strips = reinterpret_cast<Words4 const*>(matrix.dense + row * matrix.row_bytes);
    for (std::uint32_t first = 0; first < bytes; first += kStripBytes) {
      Words4 const strip = strips[first / kStripBytes];
      SAPWOOD_UNROLL
      for (int k = 0; k < kStripBytes; ++k) {
        if (first + k < bytes)
          out[(first + k) * stride + row] = strip.at[k / 4] >> (k % 4 * 8) & 0xff;
      }
    }
  }
};

/// A thread counts a row's entries. The first also adds the offset that the page starts from.
struct CountRows {
  static constexpr int kThreads = 256;
  PageView page;
  std::int64_t const* start;
  std::int64_t* counts;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= page.rows) return;
    std::int64_t count = row == 0 ? *start : 0;
    std::int64_t const end = RowStart(page, row + 1);
    for (std::int64_t i = RowStart(page, row); i < end; ++i) {
      count += Symbol(page, i) != page.null ? 1 : 0;
    }
    counts[row] = count;
  }
};

/// A thread owns a row, and copies its entries as table-wide bins.
struct CopyRows {
  static constexpr int kThreads = 256;
  PageView page;
  FeatureLayout const* features;
  std::int64_t const* offsets;
  std::uint32_t* entries;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= page.rows) return;
    std::uint32_t* own = entries + offsets[row];
    std::int64_t const begin = RowStart(page, row);
    std::int64_t const end = RowStart(page, row + 1);
    for (std::int64_t i = begin; i < end; ++i) {
      std::uint32_t bin = Symbol(page, i);
      if (bin == page.null) continue;
      if (page.by_feature) bin += features[i - begin].first_bin;
      *own++ = bin;
    }
  }
};

}  // namespace

void BinCells(Cells const& cells, BinsView const& matrix, std::uint32_t* symbols) {
  Launch(FindBins{cells, matrix, symbols}, DivideUp(cells.count, FindBins::kThreads));
}

void WidenFields(BitFieldBins const& bins, std::int64_t first_row, std::int64_t rows,
                 bool by_feature, std::uint32_t* symbols) {
  std::int64_t const count = rows * bins.row_stride;
  Launch(Widen{bins, first_row, count, by_feature, symbols}, DivideUp(count, Widen::kThreads));
}

Buffer<BinPlace> PlaceBins(BinsView const& matrix) {
  Buffer<BinPlace> places(matrix.total_bins);
  Launch(FindPlaces{matrix, places.data()}, DivideUp(matrix.row_bytes, FindPlaces::kThreads));
  return places;
}

void GatherSlots(PageView const& page, BinsView const& matrix, std::uint8_t* out) {
  Launch(Gather{page, matrix, reinterpret_cast<Words4*>(out)},
         DivideUp(page.rows * (matrix.row_bytes / kStripBytes), Gather::kThreads));
}

void ScatterSlots(PageView const& page, BinsView const& matrix, BinPlace const* places,
                  std::uint8_t* out) {
  runtime::Fill(out, kEmptyCode, page.rows * matrix.row_bytes);
  Launch(Scatter{page, matrix, places, out},
         DivideUp(page.rows, Scatter::kThreads / runtime::CurrentLimits().wave_size));
}

void Transpose(BinsView const& matrix, std::uint32_t bytes, std::int64_t stride,
               std::uint8_t* out) {
  Launch(TransposeRows{matrix, bytes, stride, out}, DivideUp(matrix.rows, TransposeRows::kThreads));
}

std::int64_t CountEntries(PageView const& page, std::int64_t* offsets) {
  Buffer<std::int64_t> const counts(page.rows + 1);
  counts.Zero();
  Launch(CountRows{page, offsets, counts.data()}, DivideUp(page.rows, CountRows::kThreads));
  ExclusiveScan(counts.data(), counts.data(), page.rows + 1, std::int64_t{0}, Plus{});
  runtime::Copy(offsets + 1, counts.data() + 1, page.rows * sizeof(std::int64_t));
  std::int64_t end = 0;
  runtime::Copy(&end, offsets + page.rows, sizeof end);
  runtime::Wait();
  return end;
}

void CopyEntries(PageView const& page, BinsView const& matrix, std::int64_t const* offsets,
                 std::uint32_t* entries) {
  Launch(CopyRows{page, matrix.feature_layout, offsets, entries},
         DivideUp(page.rows, CopyRows::kThreads));
}

}  // namespace sapwood
