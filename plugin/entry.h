// What libsapwood.so calls in the plugin proper, once it knows that the host can take it.
#pragma once

namespace sapwood::plugin {

struct Entry {
  void (*install)();
  char const* (*stats)();
  char const* (*info)();
};

}  // namespace sapwood::plugin

extern "C" __attribute__((visibility("default"))) sapwood::plugin::Entry const* SapwoodPlugin();
