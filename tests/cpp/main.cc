#include <gtest/gtest.h>

#include <cstdio>

#include "runtime/context.h"
#include "sapwood/engine.h"
#include "sapwood/error.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  try {
    static_cast<void>(SapwoodEngine()->DeviceCount());
  } catch (sapwood::Unsupported const& reason) {
    std::printf("Skipped: %s\n", reason.what());
    return kSkipped;
  }
  sapwood::runtime::DeviceScope const scope{0};
  std::printf("On %s\n", sapwood::runtime::DeviceName().c_str());
  return RUN_ALL_TESTS();
}
