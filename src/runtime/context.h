// Which device a thread works on, and what that device allows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/device.h"

namespace sapwood::runtime {

/// Makes a device current for this thread until the scope ends. Every entry into the engine that
/// reaches a device opens one.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(DeviceScope const&) = delete;
  DeviceScope& operator=(DeviceScope const&) = delete;

 private:
  SavedDevice saved_;
  int outer_device_;
  Limits outer_limits_;
};

/// These hold inside a `DeviceScope`.
int ScopedDevice();
Limits const& CurrentLimits();

/// The one place where a count becomes a launch dimension. Throws if the device cannot take it.
unsigned CheckedGrid(std::int64_t blocks, std::size_t shared_bytes);

}  // namespace sapwood::runtime
