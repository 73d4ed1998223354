// Kernels that turn cells into weighted keys, and thin them out. A key has a feature in its high
// half and a value's ordered bits in its low; weights are integers, so that no sum depends on its
// order.
#pragma once

#include <cstdint>

#include "bin/cells.h"
#include "primitives/radix_sort.h"
#include "runtime/buffer.h"

namespace sapwood {

struct Census {
  std::int64_t entries;
  std::uint32_t infinite;
  std::uint32_t stray;  ///< Some entry lies beyond the last column.
};

struct Keying {
  std::uint8_t const* categorical;
  float const* row_weights;  ///< Optional.
  double units_per_weight;
  Census* census;
  std::uint64_t* keys;  ///< Null if cells are only counted.
  std::uint64_t* weights;
};

/// A cell that is left out gets the feature after the last.
void MakeKeys(Cells const& cells, Keying const& keying);

class Summariser {
 public:
  struct Tally {
    std::uint64_t weight;
    std::uint64_t distinct;

    SAPWOOD_HOST_DEVICE Tally operator+(Tally that) const {
      return {weight + that.weight, distinct + that.distinct};
    }
  };

  Summariser(std::uint32_t features, int size);

  /// The input and the result lie in this.
  KeySorter& Reserve(std::int64_t count);
  [[nodiscard]] KeySorter const& Sorter() const { return sorter_; }
  /// Queues the kernels. Unless `weight_of_each` is 0, it stands in for the sorter's values.
  void Summarise(std::int64_t count, std::uint64_t weight_of_each);
  /// Waits, and returns how many keys are left.
  [[nodiscard]] std::int64_t Kept() const;

 private:
  std::uint32_t features_;
  int size_;
  std::int64_t count_{0};
  KeySorter sorter_;
  Buffer<Tally> tallies_;
  Buffer<Tally> tally_scratch_;
  Buffer<std::uint32_t> bounds_;
  Buffer<std::uint32_t> places_;
  Buffer<std::uint32_t> place_scratch_;
};

}  // namespace sapwood
