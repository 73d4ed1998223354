#include "binned_table.h"

#include <algorithm>
#include <functional>

#include "random.h"
#include "runtime/buffer.h"
#include "sapwood/engine.h"

namespace sapwood::test {
namespace {

using Rows = std::vector<std::vector<int>>;
using UsePage = std::function<void(BinPage const&)>;

template <typename T>
void UseDense(Rows const& rows, UsePage const& use) {
  std::vector<T> bins;
  for (auto const& row : rows) bins.insert(bins.end(), row.begin(), row.end());
  use({static_cast<std::int64_t>(rows.size()), DenseBins{bins.data(), sizeof(T)}});
}

/// The bins that each row has, counted from the table's first.
Rows Entries(Rows const& rows, Cuts const& cuts) {
  Rows entries(rows.size());
  for (std::size_t r = 0; r < rows.size(); ++r) {
    for (std::size_t f = 0; f < rows[r].size(); ++f) {
      if (rows[r][f] == kMissingBin) continue;
      entries[r].push_back(static_cast<int>(cuts.offsets[f]) + rows[r][f]);
    }
  }
  return entries;
}

void UseSparse(Rows const& entries, UsePage const& use) {
  std::vector<std::size_t> offsets{0};
  std::vector<std::uint32_t> bins;
  for (auto const& row : entries) {
    bins.insert(bins.end(), row.begin(), row.end());
    offsets.push_back(bins.size());
  }
  use({static_cast<std::int64_t>(entries.size()), SparseBins{offsets.data(), bins.data()}});
}

void UsePacked(Rows const& symbols, std::uint32_t null, UsePage const& use) {
  int bits = 1;
  while (null >> bits != 0) ++bits;
  std::size_t stride = 1;
  for (auto const& row : symbols) stride = std::max(stride, row.size());
  std::vector<std::uint8_t> bytes(DivideUp(symbols.size() * stride * bits, 8));
  std::size_t at = 0;
  for (auto const& row : symbols) {
    for (std::size_t i = 0; i < stride; ++i) {
      std::uint32_t const symbol = i < row.size() && row[i] != kMissingBin ? row[i] : null;
      for (int bit = bits - 1; bit >= 0; --bit, ++at) {
        bytes[at / 8] |= (symbol >> bit & 1) << (7 - at % 8);
      }
    }
  }
  Buffer<std::uint8_t> const device{bytes};
  use({static_cast<std::int64_t>(symbols.size()),
       BitPackedBins{device.data(), static_cast<std::int64_t>(stride), bits, null}});
}

/// Each field is as narrow as `symbols[field]` allows, with one more symbol for a missing value.
void UseFields(Rows const& rows, std::vector<int> const& symbols, UsePage const& use) {
  bool const has_missing = std::any_of(rows.begin(), rows.end(), [&](auto const& row) {
    return row.size() < symbols.size() || std::count(row.begin(), row.end(), kMissingBin) > 0;
  });
  std::vector<BitField> fields;
  std::uint32_t row_bits = 0;
  for (int const count : symbols) {
    int bits = 0;
    while (1 << bits < count + (has_missing ? 1 : 0)) ++bits;
    fields.push_back({0, (1U << bits) - 1, row_bits});
    row_bits += bits;
  }
  std::vector<std::uint32_t> words(rows.size() * row_bits / 32 + 1);
  std::size_t at = 0;
  for (auto const& row : rows) {
    for (std::size_t i = 0; i < fields.size(); ++i) {
      std::uint32_t const symbol = i < row.size() && row[i] != kMissingBin ? row[i] : ~0U;
      for (int bit = 0; fields[i].mask >> bit != 0; ++bit, ++at) {
        words[at / 32] |= (symbol >> bit & 1) << at % 32;
      }
    }
  }
  Buffer<std::uint32_t> const device_words{words};
  Buffer<BitField> const device_fields{fields};
  use({static_cast<std::int64_t>(rows.size()),
       BitFieldBins{device_words.data(), device_fields.data(),
                    static_cast<std::int64_t>(fields.size()), row_bits, has_missing}});
}

void UseAs(PageForm form, Rows const& rows, Cuts const& cuts, UsePage const& use) {
  switch (form) {
    case PageForm::kDense8:
      return UseDense<std::uint8_t>(rows, use);
    case PageForm::kDense16:
      return UseDense<std::uint16_t>(rows, use);
    case PageForm::kDense32:
      return UseDense<std::uint32_t>(rows, use);
    case PageForm::kSparse:
      return UseSparse(Entries(rows, cuts), use);
    case PageForm::kPackedByFeature:
      return UsePacked(rows, cuts.offsets.back(), use);
    case PageForm::kPackedByEntry:
      return UsePacked(Entries(rows, cuts), cuts.offsets.back(), use);
    case PageForm::kFieldsByFeature: {
      std::vector<int> bins(cuts.offsets.size() - 1);
      for (std::size_t f = 0; f < bins.size(); ++f) {
        bins[f] = static_cast<int>(cuts.offsets[f + 1] - cuts.offsets[f]);
      }
      return UseFields(rows, bins, use);
    }
    case PageForm::kFieldsByEntry: {
      Rows const entries = Entries(rows, cuts);
      std::size_t stride = 1;
      for (auto const& row : entries) stride = std::max(stride, row.size());
      return UseFields(entries, std::vector<int>(stride, static_cast<int>(cuts.offsets.back())),
                       use);
    }
  }
}

}  // namespace

BinnedTable::BinnedTable(TableShape const& shape) : rows{shape.rows}, bin(shape.rows) {
  cuts.categorical.resize(shape.bins.size());
  for (int const f : shape.categorical) cuts.categorical[f] = 1;
  cuts.offsets.push_back(0);
  for (int f = 0; f < Features(); ++f) {
    for (int b = 0; b < shape.bins[f]; ++b) {
      cuts.values.push_back(static_cast<float>(cuts.categorical[f] != 0 ? b : f + 0.5 * b));
    }
    cuts.offsets.push_back(cuts.values.size());
  }
  Random random(rows + Features());
  for (int r = 0; r < rows; ++r) {
    for (int const bins : shape.bins) {
      bin[r].push_back(random.Chance(shape.missing) ? kMissingBin : random.Below(bins));
      if (shape.in_last_bin > 0 && random.Chance(shape.in_last_bin)) bin[r].back() = bins - 1;
    }
    // A full row would make a page of entries look like one with a symbol per feature.
    if (shape.missing > 0) bin[r][random.Below(Features())] = kMissingBin;
  }
}

std::shared_ptr<PackedMatrix const> BinnedTable::Repack(PageForm form, int pages) const {
  BinSource source{
      cuts, rows, 0, [&](UsePage const& use) {
        for (int page = 0; page < pages; ++page) {
          UseAs(form, {bin.begin() + rows * page / pages, bin.begin() + rows * (page + 1) / pages},
                cuts, use);
        }
      }};
  for (auto const& row : bin) {
    source.entries += Features() - std::count(row.begin(), row.end(), kMissingBin);
  }
  return std::static_pointer_cast<PackedMatrix const>(SapwoodEngine()->Repack(0, source, 1));
}

TableShape CompleteShape(int rows) { return {rows, {256, 2, 17, 1, 33, 64}}; }

TableShape CodedShape(int rows) {
  std::vector<int> bins(70, 5);
  bins[2] = 255;
  return {rows, bins, 0.2};
}

TableShape MaskedShape(int rows) {
  std::vector<int> bins(17, 6);
  bins[1] = bins[15] = 256;
  return {rows, bins, 0.2};
}

TableShape MultiSlotShape(int rows) { return {rows, {7, 600, 3, 300}, 0.1}; }

TableShape SparseShape(int rows) { return {rows, std::vector<int>(120, 3), 0.96}; }

}  // namespace sapwood::test
