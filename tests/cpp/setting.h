#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace sapwood::test {

/// Holds one of the engine's test settings until the scope ends.
class Setting {
 public:
  Setting(char const* name, std::int64_t value) : name_{name} {
    setenv(name, std::to_string(value).c_str(), 1);
  }
  ~Setting() { unsetenv(name_); }
  Setting(Setting const&) = delete;
  Setting& operator=(Setting const&) = delete;

 private:
  char const* name_;
};

}  // namespace sapwood::test
