// What libsapwood.so calls in the plugin proper, once it knows that the host can take it.
#pragma once

namespace sapwood::plugin {

struct Entry {
  void (*install)();
  char const* (*stats)();
  char const* (*info)();
  int (*update)(void* booster, int iteration, void* matrix);
  int (*reset)(void* booster);
};

}  // namespace sapwood::plugin

extern "C" __attribute__((visibility("default"))) sapwood::plugin::Entry const* SapwoodPlugin();
