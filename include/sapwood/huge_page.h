#pragma once

#include <cstddef>

namespace sapwood {

/// The plugin asks for such pages for a large result, and the engine fills one at a time.
inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

}  // namespace sapwood
