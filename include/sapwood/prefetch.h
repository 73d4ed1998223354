#pragma once

#include <algorithm>
#include <cstddef>

namespace sapwood {

/// Asks for the start of an array in host memory. For one as short as a tree's, the processor's own
/// prefetching starts too late.
template <typename T>
void Prefetch(T const* values, std::size_t count) {
  constexpr std::size_t kLineBytes = 64;
  constexpr std::size_t kMostBytes = std::size_t{1} << 17;
  for (std::size_t i = 0; i < std::min(count * sizeof(T), kMostBytes); i += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<char const*>(values) + i);
  }
}

}  // namespace sapwood
