#pragma once

#include <cstddef>

namespace sapwood {

/// The plugin asks for such pages for a large result, and the engine fills it by them.
inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

}  // namespace sapwood
