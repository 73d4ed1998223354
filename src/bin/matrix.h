#pragma once

#include <cstdint>
#include <vector>

#include "bin/layout.h"
#include "runtime/buffer.h"
#include "sapwood/bins.h"

namespace sapwood {

/// Owns what a `BinsView` points to.
class PackedMatrix : public BinnedMatrix {
 public:
  /// On the scoped device. Finished, for every thread, on return.
  PackedMatrix(BinSource const& source, int threads);

  [[nodiscard]] int Device() const { return device_; }
  [[nodiscard]] BinsView const& View() const { return view_; }
  [[nodiscard]] Cuts const& HostCuts() const { return cuts_; }
  [[nodiscard]] std::int64_t Entries() const { return entries_count_; }
  /// Dense, with every feature in a single slot.
  [[nodiscard]] bool OneSlotEach() const { return one_slot_each_; }

 private:
  void PackDense(BinSource const& source, std::vector<FeatureLayout> const& features, int threads);
  void PackSparse(BinSource const& source, int threads);
  void AddTranspose(std::uint32_t used_bytes);

  int device_;
  Cuts cuts_;
  std::int64_t entries_count_;
  bool one_slot_each_{false};
  BinsView view_{};
  Buffer<FeatureLayout> feature_layout_;
  Buffer<float> cut_values_;
  Buffer<SlotLayout> slot_layout_;
  Buffer<std::uint8_t> dense_;
  Buffer<std::uint8_t> transpose_;
  Buffer<std::int64_t> row_offsets_;
  Buffer<std::uint32_t> entries_;
};

}  // namespace sapwood
