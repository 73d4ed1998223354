// The plugin is linked with an empty library called libsapwood_host.so, and not with XGBoost. No
// such file is installed: it is made in memory, and gives each symbol its address in the host.
#pragma once

#include "plugin/load/symbols.h"

namespace sapwood::load {

/// Loads it for as long as this lives, or any library that needs it does. Only those see its
/// symbols.
class StandIn {
 public:
  /// Throws `Refusal`.
  explicit StandIn(Symbols const& symbols);
  ~StandIn();
  StandIn(StandIn const&) = delete;
  StandIn& operator=(StandIn const&) = delete;

 private:
  int file_{-1};
  void* handle_{nullptr};
};

}  // namespace sapwood::load
