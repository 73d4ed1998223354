#pragma once

#include <string>

#include "plugin/load/entry.h"
#include "plugin/load/host.h"

namespace sapwood::load {

struct Attachment {
  void* module;
  plugin::Entry const* entry;
  std::string description;  ///< Of the host.
};

/// Picks the plugin for this host, binds it, and installs it. Throws `Refusal`, and then XGBoost is
/// as it was.
Attachment Attach(Host const& host);

}  // namespace sapwood::load
