// Sets of categories in XGBoost's format: category 0 is the highest bit of the first word.
#pragma once

#include <cstdint>

#include "runtime/portable.h"

namespace sapwood {

SAPWOOD_HOST_DEVICE std::uint32_t CategoryBit(std::uint32_t category) {
  return 0x80000000U >> (category % 32);
}

SAPWOOD_HOST_DEVICE bool HasCategory(std::uint32_t const* set, std::uint32_t category) {
  return (set[category / 32] & CategoryBit(category)) != 0;
}

/// Codes from here up cannot be told apart as floats. XGBoost sends them left, like negative ones.
inline constexpr std::uint32_t kInvalidCategory = 1U << 24;

SAPWOOD_HOST_DEVICE std::uint32_t CategoryOf(float value) {
  return value >= 0 && value < 0x1p24F ? static_cast<std::uint32_t>(value) : kInvalidCategory;
}

/// `value` is not missing.
SAPWOOD_HOST_DEVICE bool CategoryGoesRight(std::uint32_t const* set, std::uint32_t words,
                                           float value) {
  std::uint32_t const category = CategoryOf(value);
  return category / 32 < words && HasCategory(set, category);
}

}  // namespace sapwood
