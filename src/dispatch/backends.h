// The engine's modules, each opened on first use.
#pragma once

#include <string>

#include "dispatch/ledger.h"
#include "sapwood/engine.h"

namespace sapwood::dispatch {

struct Device {
  Engine const* engine{nullptr};
  char const* backend{nullptr};
  int ordinal{0};
  /// The engine can use the caller's device pointers, on the caller's stream.
  bool shares_cuda{false};

  bool operator==(Device const& that) const {
    return engine == that.engine && ordinal == that.ordinal;
  }
  bool operator!=(Device const& that) const { return !(*this == that); }
};

struct DeviceRequest {
  int ordinal{0};
  bool must_exist{false};  ///< Otherwise an ordinal past the last GPU wraps around.
  bool caller_uses_cuda{false};
  Warn warn{nullptr};  ///< Optional.
};

/// On the backend that SAPWOOD_BACKEND names, or the first real one that works. Throws
/// `Unsupported`, with the cause and the fix, if none does.
Device OpenDevice(DeviceRequest const& request);

/// False if `OpenDevice` would find no GPU at all.
bool HasDevices();

/// The settings, and a line or more for each backend.
std::string DescribeBackends();

}  // namespace sapwood::dispatch
