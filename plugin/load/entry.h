// What libsapwood.so calls in the plugin proper, once its symbols are bound.
#pragma once

#include <string>

#include "runtime/parallel.h"

namespace sapwood::plugin {

struct Entry {
  /// Null, or the name of a class that the host has in another form than the plugin's headers do.
  char const* (*find_mismatch)();
  /// `team` starts the host's OpenMP threads, or is null.
  void (*install)(runtime::StartTeam team);
  char const* (*stats)();
  std::string (*info)();
};

}  // namespace sapwood::plugin

extern "C" __attribute__((visibility("default"))) sapwood::plugin::Entry const* SapwoodPlugin();
