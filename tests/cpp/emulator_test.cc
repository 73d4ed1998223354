// The emulator must expose the mistakes that a GPU may hide.
#include <gtest/gtest.h>

#include <stdexcept>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/kernel.cuh"

namespace sapwood::test {
namespace {

enum class Barrier : std::uint8_t { kNone, kWave, kBlock };

/// In each block one thread writes a word and another reads it.
struct HandOver {
  static constexpr int kThreads = 128;
  int writer;
  int reader;
  Barrier barrier;
  int* stale;

  void operator()() const {
    if (ThreadIndex() == writer) *SharedMemory<int>() = 1;
    if (barrier == Barrier::kWave) SyncWave();
    if (barrier == Barrier::kBlock) SyncBlock();
    if (ThreadIndex() == reader && *SharedMemory<int>() != 1) ++*stale;
  }
};

int StaleReads(int writer, int reader, Barrier barrier) {
  int stale = 0;
  Launch(HandOver{writer, reader, barrier, &stale}, 32, sizeof(int));
  return stale;
}

TEST(Emulator, CatchesAMissingBlockBarrier) {
  EXPECT_GT(StaleReads(0, 127, Barrier::kWave), 0);
  EXPECT_GT(StaleReads(127, 0, Barrier::kWave), 0);
  EXPECT_EQ(StaleReads(0, 127, Barrier::kBlock), 0);
  EXPECT_EQ(StaleReads(127, 0, Barrier::kBlock), 0);
}

TEST(Emulator, CatchesAMissingWaveBarrier) {
  EXPECT_GT(StaleReads(0, 1, Barrier::kNone), 0);
  EXPECT_GT(StaleReads(1, 0, Barrier::kNone), 0);
  EXPECT_EQ(StaleReads(0, 1, Barrier::kWave), 0);
  EXPECT_EQ(StaleReads(1, 0, Barrier::kWave), 0);
}

struct VoteWithoutLaneZero {
  static constexpr int kThreads = 64;
  void operator()() const {
    if (Lane() != 0) Ballot(true);
  }
};

TEST(Emulator, RefusesAWaveThatDivergesAndCarriesOn) {
  EXPECT_THROW(Launch(VoteWithoutLaneZero{}, 1), std::logic_error);
  EXPECT_EQ(StaleReads(0, 127, Barrier::kBlock), 0);
}

}  // namespace
}  // namespace sapwood::test
