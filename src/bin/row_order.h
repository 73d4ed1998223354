// Puts the entries of sparse rows in the order of their features.
#pragma once

#include <cstdint>

#include "bin/repack.h"
#include "primitives/radix_sort.h"
#include "runtime/buffer.h"
#include "sapwood/bins.h"

namespace sapwood {

class RowOrder {
 public:
  explicit RowOrder(Cuts const& cuts) : cuts_{cuts} {}

  /// The page itself if its rows are in order, or else a sorted copy, good until the next call.
  ///
  /// Throws `Unsupported` if a row has a feature twice. XGBoost then adds both entries to its
  /// histograms but splits by one of them, which a layout of one value to a feature cannot repeat.
  PageView Apply(PageView const& page);

  [[nodiscard]] bool EverSorted() const { return symbols_.size() != 0; }

 private:
  /// Throws if neighbours share a feature.
  bool InOrder(PageView const& page);
  PageView Sort(PageView const& page);

  Cuts const& cuts_;
  Buffer<std::uint32_t> feature_of_bin_;
  Buffer<std::uint32_t> faults_;
  KeySorter sorter_;
  Buffer<std::uint32_t> symbols_;
};

}  // namespace sapwood
