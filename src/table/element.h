// Reading one element of an array of any type, on the host or the device.
#pragma once

#include <cstdint>

#include "runtime/portable.h"
#include "sapwood/table.h"

namespace sapwood {

struct Half {
  std::uint16_t bits;

  SAPWOOD_HOST_DEVICE explicit operator float() const {
    std::uint32_t const size = bits & 0x7fffU;
    float value = BitCast<float>(size << 13) * 0x1p112F;
    if (size >= 0x7c00U) value = size == 0x7c00U ? Infinity() : NaN();
    return size == bits ? value : -value;
  }
  SAPWOOD_HOST_DEVICE explicit operator std::int64_t() const {
    return static_cast<std::int64_t>(static_cast<float>(*this));
  }
};

/// Calls `use` with the array's data as a typed pointer.
template <typename Use>
SAPWOOD_HOST_DEVICE auto WithType(Array const& array, Use use) {
  switch (array.type) {
    case DType::kFloat16:
      return use(static_cast<Half const*>(array.data));
    case DType::kFloat64:
      return use(static_cast<double const*>(array.data));
#if !defined(__CUDACC__) && !defined(__HIP__)
    case DType::kLongDouble:
      return use(static_cast<long double const*>(array.data));
#endif
    case DType::kInt8:
      return use(static_cast<std::int8_t const*>(array.data));
    case DType::kInt16:
      return use(static_cast<std::int16_t const*>(array.data));
    case DType::kInt32:
      return use(static_cast<std::int32_t const*>(array.data));
    case DType::kInt64:
      return use(static_cast<std::int64_t const*>(array.data));
    case DType::kUint8:
      return use(static_cast<std::uint8_t const*>(array.data));
    case DType::kUint16:
      return use(static_cast<std::uint16_t const*>(array.data));
    case DType::kUint32:
      return use(static_cast<std::uint32_t const*>(array.data));
    case DType::kUint64:
      return use(static_cast<std::uint64_t const*>(array.data));
    default:
      return use(static_cast<float const*>(array.data));
  }
}

template <typename T>
struct ReadAs {
  std::int64_t offset;

  template <typename Stored>
  SAPWOOD_HOST_DEVICE T operator()(Stored const* data) const {
    return static_cast<T>(data[offset]);
  }
};

template <typename T>
SAPWOOD_HOST_DEVICE T ElementAs(Array const& array, std::int64_t i, std::int64_t extra = 0) {
  return WithType(array, ReadAs<T>{i * array.stride + extra});
}

SAPWOOD_HOST_DEVICE bool IsValid(Array const& array, std::int64_t i) {
  return array.valid == nullptr || (array.valid[i / 8] >> (i % 8) & 1) != 0;
}

/// Turns a table's value into the model's: NaN if missing, and in the model's category codes.
struct Cleaner {
  float missing;
  std::int32_t const* code_offsets;  ///< Null without recoding.
  std::int32_t const* codes;

  SAPWOOD_HOST_DEVICE float operator()(float value, std::int64_t feature) const {
    if (value == missing) return NaN();
    if (code_offsets == nullptr) return value;
    std::int32_t const first = code_offsets[feature];
    auto const count = static_cast<float>(code_offsets[feature + 1] - first);
    if (count == 0 || !(value > -1 && value < count)) return value;
    return static_cast<float>(codes[first + static_cast<std::int32_t>(value)]);
  }
};

}  // namespace sapwood
