// Counter-based random numbers: a draw depends on what it is for, never on when it is made.
#pragma once

#include <cstdint>

#include "runtime/portable.h"

namespace sapwood {

/// The `counter`-th number of the SplitMix64 stream that starts at `key`; also a key in turn.
SAPWOOD_HOST_DEVICE std::uint64_t Draw(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t x = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
  return x ^ x >> 31;
}

/// Uniform in (0, 1).
SAPWOOD_HOST_DEVICE float DrawUniform(std::uint64_t key, std::uint64_t counter) {
  return (static_cast<float>(static_cast<std::uint32_t>(Draw(key, counter) >> 41)) + 0.5F) *
         0x1p-23F;
}

}  // namespace sapwood
