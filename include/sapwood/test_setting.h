#pragma once

#include <cstdint>
#include <cstdlib>

namespace sapwood {

/// A number that tests set through the environment variable `name`, or `otherwise`.
inline std::int64_t TestSetting(char const* name, std::int64_t otherwise) {
  char const* text = std::getenv(name);
  return text == nullptr ? otherwise : std::strtoll(text, nullptr, 10);
}

}  // namespace sapwood
