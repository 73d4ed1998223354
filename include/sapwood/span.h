#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace sapwood {

/// A view of contiguous values that someone else owns.
template <typename T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, std::size_t size) : data_{data}, size_{size} {}
  template <typename Container, typename = decltype(std::declval<Container>().data())>
  constexpr Span(Container&& values) : data_{values.data()}, size_{values.size()} {}  // NOLINT

  [[nodiscard]] constexpr T* data() const { return data_; }
  [[nodiscard]] constexpr std::size_t size() const { return size_; }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  [[nodiscard]] constexpr T* begin() const { return data_; }
  [[nodiscard]] constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](std::size_t i) const { return data_[i]; }

 private:
  T* data_{nullptr};
  std::size_t size_{0};
};

/// Which side of the bus a pointer refers to.
enum class Memory : std::uint8_t { kHost, kDevice };

}  // namespace sapwood
