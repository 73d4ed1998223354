// Device memory with an owner.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "runtime/device.h"

namespace sapwood::runtime {

/// Memory on the scoped device. Releasing it waits for this thread's queue; other threads must have
/// waited for theirs.
class Allocation {
 public:
  Allocation() = default;
  /// Throws `OutOfMemory`.
  explicit Allocation(std::size_t bytes);
  ~Allocation();
  Allocation(Allocation&& that) noexcept { *this = std::move(that); }
  Allocation& operator=(Allocation&& that) noexcept {
    std::swap(data_, that.data_);
    std::swap(bytes_, that.bytes_);
    std::swap(device_, that.device_);
    return *this;
  }

  [[nodiscard]] void* data() const { return data_; }

 private:
  void* data_{nullptr};
  std::size_t bytes_{0};
  int device_{0};
};

/// In use or kept for reuse, over all devices.
std::size_t BytesHeld();
/// What could still be allocated on the scoped device.
std::size_t AvailableBytes();

template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size) : memory_{size * sizeof(T)}, size_{size} {}
  explicit Buffer(std::vector<T> const& values) : Buffer{values.size()} {
    Copy(data(), values.data(), bytes());
  }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.data()); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }

  void Zero() const { Fill(data(), 0, bytes()); }

  /// Makes room for `size` values, losing the contents if it must move.
  void Reserve(std::size_t size) {
    if (size <= size_) return;
    *this = Buffer{};
    *this = Buffer{size};
  }

  /// Makes room for `size` values, keeping the contents.
  void Grow(std::size_t size) {
    if (size <= size_) return;
    Buffer larger{size < 2 * size_ ? 2 * size_ : size};
    Copy(larger.data(), data(), bytes());
    *this = std::move(larger);
  }

  /// Waits for this thread's queue.
  [[nodiscard]] std::vector<T> ToHost() const {
    std::vector<T> values(size_);
    Copy(values.data(), data(), bytes());
    Wait();
    return values;
  }

 private:
  Allocation memory_;
  std::size_t size_{0};
};

}  // namespace sapwood::runtime

namespace sapwood {
using runtime::Buffer;
}
