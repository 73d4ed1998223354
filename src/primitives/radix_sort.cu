// A least-significant-digit sort, a byte at a time: count each tile's digits, scan, scatter.
#include <limits>
#include <utility>

#include "primitives/radix_sort.h"
#include "primitives/scan.cuh"
#include "sapwood/error.h"

namespace sapwood {
namespace {

constexpr int kDigits = 256;
constexpr int kKeysPerThread = 16;
constexpr int kTileKeys = kDigits * kKeysPerThread;

SAPWOOD_DEVICE std::uint32_t Digit(std::uint64_t key, int shift) { return key >> shift & 0xff; }

/// A block owns a tile, and writes counts[digit][tile].
struct CountDigits {
  static constexpr int kThreads = kDigits;
  std::uint64_t const* keys;
  std::int64_t count;
  int shift;
  std::uint32_t* counts;

  SAPWOOD_DEVICE void operator()() const {
    auto* own = SharedMemory<std::uint32_t>();
    own[ThreadIndex()] = 0;
    SyncBlock();  // The counts are clear.
    std::int64_t const first = BlockIndex() * kTileKeys + ThreadIndex();
    std::uint32_t digits[kKeysPerThread];
    SAPWOOD_UNROLL
    for (int k = 0; k < kKeysPerThread; ++k) {
      digits[k] = Digit(keys[Min(first + k * kThreads, count - 1)], shift);
    }
    SAPWOOD_UNROLL
    for (int k = 0; k < kKeysPerThread; ++k) {
      if (first + k * kThreads < count) AtomicAdd(own + digits[k], 1U);
    }
    SyncBlock();  // The counts are complete.
    counts[ThreadIndex() * BlockCount() + BlockIndex()] = own[ThreadIndex()];
  }
};

/// A block owns a tile, and a wave a run of it, where it ranks the keys that share a digit.
struct ScatterKeys {
  static constexpr int kThreads = kDigits;
  std::uint64_t const* keys;
  std::uint64_t const* values;  ///< Optional.
  std::int64_t count;
  int shift;
  std::uint32_t const* starts;
  std::uint64_t* out_keys;
  std::uint64_t* out_values;

  SAPWOOD_DEVICE void operator()() const {
    auto* counts = SharedMemory<std::uint32_t>();
    for (int wave = 0; wave < WaveCount(); ++wave) counts[wave * kDigits + ThreadIndex()] = 0;
    SyncBlock();  // The counts are clear.
    std::uint32_t* own = counts + WaveIndex() * kDigits;
    std::int64_t const run = BlockIndex() * kTileKeys + WaveIndex() * WaveSize() * kKeysPerThread;
    auto const place = [&](int k) { return run + k * WaveSize() + Lane(); };
    std::uint64_t held[kKeysPerThread];
    std::uint32_t ranks[kKeysPerThread] = {};
    // Padding has the last digit and comes last, so it displaces no key.
    SAPWOOD_UNROLL
    for (int k = 0; k < kKeysPerThread; ++k) held[k] = place(k) < count ? keys[place(k)] : ~0ULL;
    SAPWOOD_UNROLL
    for (int k = 0; k < kKeysPerThread; ++k) {
      if (run + k * WaveSize() >= count) break;
      std::uint32_t const digit = Digit(held[k], shift);
      std::uint64_t const alike = LanesWithByte(digit);
      int const before = CountOnes(alike & ((std::uint64_t{1} << Lane()) - 1));
      std::uint32_t start = 0;
      if (before == 0) start = AtomicAdd(own + digit, static_cast<std::uint32_t>(CountOnes(alike)));
      ranks[k] = Shuffle(start, CountOnes(~alike & (alike - 1))) + before;
    }
    SyncBlock();  // The counts are complete.
    std::uint32_t start = starts[ThreadIndex() * BlockCount() + BlockIndex()];
    for (int wave = 0; wave < WaveCount(); ++wave) {
      std::uint32_t const in_wave = counts[wave * kDigits + ThreadIndex()];
      counts[wave * kDigits + ThreadIndex()] = start;
      start += in_wave;
    }
    SyncBlock();  // Each count has become a start.
    SAPWOOD_UNROLL
    for (int k = 0; k < kKeysPerThread; ++k) {
      if (place(k) >= count) break;
      std::uint32_t const to = own[Digit(held[k], shift)] + ranks[k];
      out_keys[to] = held[k];
      if (values != nullptr) out_values[to] = values[place(k)];
    }
  }
};

}  // namespace

void KeySorter::Reserve(std::int64_t count) {
  if (count > std::numeric_limits<std::int32_t>::max()) {
    throw Unsupported{"more than 2^31 values would have to be sorted at once"};
  }
  for (auto& keys : keys_) keys.Reserve(count);
  for (auto& values : values_) values.Reserve(count);
  starts_.Reserve(DivideUp(count, kTileKeys) * kDigits);
}

void KeySorter::Sort(std::int64_t count, int bits, bool with_values) {
  std::int64_t const tiles = DivideUp(count, kTileKeys);
  for (int shift = 0; shift < bits; shift += 8) {
    Launch(CountDigits{Keys(), count, shift, starts_.data()}, tiles,
           sizeof(std::uint32_t) * kDigits);
    ExclusiveScan(starts_.data(), starts_.data(), tiles * kDigits, 0U, Plus{}, &scan_scratch_);
    Launch(ScatterKeys{Keys(), with_values ? Values() : nullptr, count, shift, starts_.data(),
                       SpareKeys(), SpareValues()},
           tiles, sizeof(std::uint32_t) * kDigits * (kDigits / kMinWaveSize));
    std::swap(keys_[0], keys_[1]);
    std::swap(values_[0], values_[1]);
  }
}

}  // namespace sapwood
