#pragma once

#include <cstdint>

#include "runtime/portable.h"

namespace sapwood {

/// An integer that orders as the float does, with both zeros equal.
SAPWOOD_HOST_DEVICE std::uint32_t OrderedBits(float x) {
  auto const bits = BitCast<std::uint32_t>(x == 0 ? 0.0F : x);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

SAPWOOD_HOST_DEVICE float FromOrderedBits(std::uint32_t bits) {
  return BitCast<float>((bits >> 31) != 0 ? bits & 0x7fffffffU : ~bits);
}

}  // namespace sapwood
