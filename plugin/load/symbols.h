// Where XGBoost's C++ symbols lie in the host. Its wheels hide them from the dynamic linker, but
// still list them in the file's `.symtab`.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "plugin/load/host.h"

namespace sapwood::load {

struct Symbol {
  void const* address;
  std::size_t bytes;
};

using Names = std::set<std::string, std::less<>>;
using Symbols = std::map<std::string, Symbol>;

/// What the library at `path` needs from XGBoost and dmlc. A wheel also holds a CUDA runtime and
/// parts of libstdc++, which must not be borrowed.
Names ImportsFromXGBoost(std::string const& path);

/// Those of `names` that the host has. Throws `Refusal` if it hides them and its file cannot tell.
Symbols Locate(Host const& host, Names const& names);

std::string Demangled(std::string const& name);

}  // namespace sapwood::load
