#include "runtime/context.h"

#include <algorithm>
#include <limits>
#include <string>

#include "sapwood/error.h"
#include "sapwood/test_setting.h"

namespace sapwood::runtime {
namespace {
thread_local int scoped_device = -1;
thread_local Limits scoped_limits{};
}  // namespace

DeviceScope::DeviceScope(int device) : outer_device_{scoped_device}, outer_limits_{scoped_limits} {
  if (device == scoped_device && device == CurrentDevice()) return;
  SetDevice(device);
  scoped_limits = QueryLimits();
  scoped_limits.shared_bytes =
      std::min<std::size_t>(scoped_limits.shared_bytes,
                            TestSetting("_SAPWOOD_SHARED_BYTES", std::numeric_limits<int>::max()));
  scoped_device = device;
}

DeviceScope::~DeviceScope() {
  scoped_device = outer_device_;
  scoped_limits = outer_limits_;
}

int ScopedDevice() { return scoped_device; }

Limits const& CurrentLimits() { return scoped_limits; }

unsigned CheckedGrid(std::int64_t blocks, std::size_t shared_bytes) {
  if (blocks < 0 || blocks > std::numeric_limits<std::int32_t>::max()) {
    throw Unsupported{"a kernel needs " + std::to_string(blocks) +
                      " blocks, more than a grid holds"};
  }
  if (shared_bytes > scoped_limits.shared_bytes) {
    throw Unsupported{"a kernel needs " + std::to_string(shared_bytes) +
                      " bytes of shared memory, and this GPU has " +
                      std::to_string(scoped_limits.shared_bytes)};
  }
  return static_cast<unsigned>(blocks);
}

}  // namespace sapwood::runtime
