#pragma once

#include <cstdint>

#include "explain/program.h"
#include "primitives/category_set.h"

namespace sapwood {

/// How a row stands at a split.
struct Heading {
  bool alive;
  bool left;
};

/// For a value that is not missing. `sets` is unread without `kCategories`.
template <bool kCategories>
SAPWOOD_HOST_DEVICE Heading HeadingOf(float x, ShapTest const& test, std::uint32_t const* sets) {
  Heading heading{!(x < test.lower) && !(x >= test.upper), x < test.threshold};
  if (kCategories && test.Is(ShapTest::kCategorical)) {
    auto const words = BitCast<std::uint32_t>(test.lower);
    sets += BitCast<std::uint32_t>(test.threshold);
    std::uint32_t const category = CategoryOf(x);
    bool const listed = category / 32 < words;
    heading.alive = listed ? HasCategory(sets, category) : test.Is(ShapTest::kOtherAlive);
    heading.left = !(listed && HasCategory(sets + words, category));
  }
  return heading;
}

SAPWOOD_HOST_DEVICE Heading HeadingOfMissing(ShapTest const& test) {
  return {test.Is(ShapTest::kMissingAlive), test.Is(ShapTest::kMissingLeft)};
}

}  // namespace sapwood
