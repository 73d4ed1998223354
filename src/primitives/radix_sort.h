#pragma once

#include <cstdint>

#include "runtime/buffer.h"

namespace sapwood {

/// Keys in device memory, a value for each, and the room to sort them.
class KeySorter {
 public:
  /// Loses the contents if it must grow.
  void Reserve(std::int64_t count);
  /// Queues a stable sort of the first `count` keys by their lowest `bits` bits.
  void Sort(std::int64_t count, int bits, bool with_values);

  [[nodiscard]] std::uint64_t* Keys() const { return keys_[0].data(); }
  [[nodiscard]] std::uint64_t* Values() const { return values_[0].data(); }
  /// Free for other uses between sorts.
  [[nodiscard]] std::uint64_t* SpareKeys() const { return keys_[1].data(); }
  [[nodiscard]] std::uint64_t* SpareValues() const { return values_[1].data(); }

 private:
  Buffer<std::uint64_t> keys_[2];
  Buffer<std::uint64_t> values_[2];
  Buffer<std::uint32_t> starts_;
  Buffer<std::uint32_t> scan_scratch_;
};

}  // namespace sapwood
