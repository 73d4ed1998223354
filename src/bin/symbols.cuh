// Reading the symbols of a page.
#pragma once

#include <cstdint>

#include "bin/repack.h"
#include "runtime/kernel.cuh"

namespace sapwood {

SAPWOOD_DEVICE std::int64_t RowStart(PageView const& page, std::int64_t row) {
  return page.row_offsets == nullptr ? row * page.row_stride
                                     : page.row_offsets[row] - page.row_offsets[0];
}

SAPWOOD_DEVICE std::uint32_t Symbol(PageView const& page, std::int64_t i) {
  i += page.first_symbol;
  if (page.bits == 8) return page.bytes[i];
  if (!page.bit_packed) {
    return page.bits == 16 ? reinterpret_cast<std::uint16_t const*>(page.bytes)[i]
                           : reinterpret_cast<std::uint32_t const*>(page.bytes)[i];
  }
  std::int64_t const end = (i + 1) * page.bits;
  std::uint64_t window = 0;
  for (std::int64_t byte = (end - page.bits) >> 3; byte * 8 < end; ++byte) {
    window = window << 8 | page.bytes[byte];
  }
  return static_cast<std::uint32_t>(window >> (-end & 7) & ((std::uint64_t{1} << page.bits) - 1));
}

}  // namespace sapwood
