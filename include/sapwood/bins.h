// Quantised tables, as the host made them and as the engine keeps them.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <variant>
#include <vector>

#include "sapwood/span.h"
#include "sapwood/table.h"

namespace sapwood {

/// Feature f has the bins [offsets[f], offsets[f + 1]). A numeric bin holds the values below its
/// entry in `values`; a categorical feature's bin number is its category.
struct Cuts {
  std::vector<std::uint32_t> offsets;
  std::vector<float> values;
  std::vector<std::uint8_t> categorical;  ///< One flag per feature.
  std::vector<float> floors{};            ///< Optional: where each feature's first bin starts.

  [[nodiscard]] float Floor(std::size_t feature) const {
    return floors.empty() ? -std::numeric_limits<float>::infinity() : floors[feature];
  }
};

/// Host memory, row-major, no value missing. Bins count from the feature's first.
struct DenseBins {
  void const* bins;
  int bytes_per_bin;
};

/// Host memory, compressed rows. Bins count from the table's first.
struct SparseBins {
  std::size_t const* row_offsets;
  std::uint32_t const* bins;
};

/// Device memory: `row_stride` big-endian symbols of `bits` bits per row, `null` where there is no
/// value. With one symbol per feature bins count from the feature's first; otherwise from the
/// table's first, in rising order.
struct BitPackedBins {
  std::uint8_t const* bytes;
  std::int64_t row_stride;
  int bits;
  std::uint32_t null;
};

struct alignas(16) BitField {
  std::uint32_t first_bin;  ///< What its symbol counts from, among the table's bins.
  std::uint32_t mask;       ///< Its width, as low bits.
  std::uint32_t first_bit;  ///< Within a row.
};

/// Device memory: rows of `row_bits` bits, lowest first, each with the same `row_stride` fields. As
/// in `BitPackedBins`, there is a field for each feature, or else bins rise along a row.
struct BitFieldBins {
  std::uint32_t const* words;
  BitField const* fields;
  std::int64_t row_stride;
  std::uint32_t row_bits;
  bool has_missing;  ///< Then a symbol of all ones stands for no value.
};

struct BinPage {
  std::int64_t rows;
  /// A table holds raw values, which the engine bins.
  std::variant<DenseBins, SparseBins, BitPackedBins, BitFieldBins, Table const*> bins;
};

struct BinSource {
  Cuts cuts;
  std::int64_t rows{0};
  std::int64_t entries{0};  ///< Values that are not missing.
  /// Calls its argument on each page in row order. A page is valid during that call only.
  std::function<void(std::function<void(BinPage const&)> const&)> for_each_page;
  /// Keep no rows on the device, but read the pages again whenever they are needed.
  bool paged{false};
};

/// Compressed rows of table-wide bins.
struct HostBins {
  std::vector<std::size_t> row_offsets;
  std::vector<std::uint32_t> bins;
};

/// A quantised table on the device, in the engine's own layout. Immutable.
class BinnedMatrix {
 public:
  virtual ~BinnedMatrix() = default;

  /// Calls `use` on tables that cover the rows, each with the number of its first.
  virtual void ForEachTable(int threads,
                            std::function<void(Table const&, std::int64_t)> const& use) const = 0;
  /// Not for a paged matrix.
  [[nodiscard]] virtual HostBins Unpack(std::int64_t first_row, std::int64_t rows,
                                        int threads) const = 0;
};

}  // namespace sapwood
