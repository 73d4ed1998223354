// Random quantised tables, and each form in which a host may hand one over.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bin/matrix.h"
#include "sapwood/bins.h"

namespace sapwood::test {

struct TableShape {
  int rows;
  std::vector<int> bins;  ///< For each feature.
  double missing{0};
  std::vector<int> categorical{};
  double in_last_bin{0};  ///< A share of the values, besides those that fall there by chance.
};

enum class PageForm : std::uint8_t {
  kDense8,
  kDense16,
  kDense32,
  kSparse,
  kPackedByFeature,
  kPackedByEntry,
  kFieldsByFeature,
  kFieldsByEntry,
};

struct BinnedTable {
  explicit BinnedTable(TableShape const& shape);

  [[nodiscard]] int Features() const { return static_cast<int>(cuts.categorical.size()); }
  [[nodiscard]] int Bins(int f) const {
    return static_cast<int>(cuts.offsets[f + 1] - cuts.offsets[f]);
  }
  /// Through the engine, in `pages` pages. The dense forms need a table with no missing value.
  [[nodiscard]] std::shared_ptr<PackedMatrix const> Repack(PageForm form = PageForm::kSparse,
                                                           int pages = 1) const;

  int rows;
  Cuts cuts;
  std::vector<std::vector<int>> bin;  ///< By row and feature, or `kMissingBin`.
};

/// A shape for each of the engine's layouts.
TableShape CompleteShape(int rows);
TableShape CodedShape(int rows);
TableShape MaskedShape(int rows);
TableShape MultiSlotShape(int rows);
TableShape SparseShape(int rows);

}  // namespace sapwood::test
