// Buffers that are cut from a stocked pool's slab.
#include "runtime/buffer.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <vector>

#include "runtime/context.h"
#include "setting.h"

namespace sapwood::test {
namespace {

using runtime::BytesHeld;
using runtime::PoolStock;

class StockedPool : public testing::Test {
  runtime::DeviceScope scope_{0};
  Setting spare_{"_SAPWOOD_SPARE_BYTES", 256 << 20};
};

TEST_F(StockedPool, ServesBuffersWithNoMoreMemoryAndGoesWithTheLast) {
  Buffer<char> last;
  std::size_t stocked = 0;
  {
    PoolStock const stock;
    stocked = BytesHeld();
    last = Buffer<char>(1);
    // Together these are more than the slab, so what is returned must be used again.
    for (std::size_t bytes = stocked / 2; bytes > 0; bytes /= 2) {
      Buffer<char> const first(bytes);
      Buffer<char> const second(bytes / 2);
      EXPECT_EQ(BytesHeld(), stocked);
    }
  }
  EXPECT_GT(stocked, 1U << 20);
  EXPECT_EQ(BytesHeld(), stocked);
  last = {};
  EXPECT_EQ(BytesHeld(), 0U);
}

TEST_F(StockedPool, KeepsOneSlabAndNoneIfItWasNeverUsed) {
  {
    PoolStock const stock;
    std::size_t const stocked = BytesHeld();
    PoolStock const again;
    EXPECT_EQ(BytesHeld(), stocked);
  }
  EXPECT_EQ(BytesHeld(), 0U);
}

TEST_F(StockedPool, BuffersOfAnySizeAndNumberAreAlignedAndApart) {
  PoolStock const stock;
  std::size_t const stocked = BytesHeld();
  ASSERT_GT(stocked, 1U << 20);
  std::vector<Buffer<char>> buffers(80);
  std::mt19937 random{1};
  for (int turn = 0; turn < 400; ++turn) {
    std::size_t const most = turn % 16 == 0 ? stocked / 2 : 2000;
    buffers[random() % buffers.size()] = Buffer<char>(1 + random() % most);
  }
  buffers.emplace_back(stocked + 1);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    runtime::Fill(buffers[i].data(), static_cast<int>(i), buffers[i].size());
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffers[i].data()) % 256, 0U);
    EXPECT_TRUE(buffers[i].ToHost() == std::vector<char>(buffers[i].size(), static_cast<char>(i)));
  }
}

}  // namespace
}  // namespace sapwood::test
