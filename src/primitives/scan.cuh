// Scans for any associative operator: `op(earlier, later)` need not commute.
#pragma once

#include <cstdint>

#include "runtime/buffer.h"
#include "runtime/kernel.cuh"

namespace sapwood {

struct Plus {
  template <typename T>
  SAPWOOD_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/// Inclusive, over the lanes of a wave.
template <typename T, typename Op>
SAPWOOD_DEVICE T WaveScan(T value, Op op) {
  SAPWOOD_UNROLL
  for (int distance = 1; distance < WaveSize(); distance *= 2) {
    T const earlier = Shuffle(value, Lane() - distance);
    if (Lane() >= distance) value = op(earlier, value);
  }
  return value;
}

/// Shared memory for one value per wave.
template <typename T>
struct WaveTotals {
  T at[kMaxBlockThreads / kMinWaveSize];
};

template <typename T>
struct Scanned {
  T before;  ///< Over the earlier threads.
  T total;   ///< Over all threads.
};

/// Over the threads of a block, all of which must call it. `totals` is free again on return.
template <typename T, typename Op>
SAPWOOD_DEVICE Scanned<T> BlockScan(T value, T identity, Op op, WaveTotals<T>* totals) {
  T const through = WaveScan(value, op);
  T const in_wave = Shuffle(through, Lane() - 1);
  if (Lane() == WaveSize() - 1) totals->at[WaveIndex()] = through;
  SyncBlock();  // Every wave's total is written.
  Scanned<T> result{identity, identity};
  for (int wave = 0; wave < WaveCount(); ++wave) {
    if (wave == WaveIndex()) result.before = result.total;
    result.total = op(result.total, totals->at[wave]);
  }
  if (Lane() > 0) result.before = op(result.before, in_wave);
  SyncBlock();  // And has been read.
  return result;
}

/// One block scans any number of values, `kItems` in a row per thread. Calls `write(i, before)`
/// with the combination of `start` and all values before i, and returns that of `start` and all.
template <int kItems = 1, typename T, typename Op, typename Read, typename Write>
SAPWOOD_DEVICE T BlockScanRange(std::int64_t begin, std::int64_t end, T start, T identity, Op op,
                                Read read, Write write, WaveTotals<T>* totals) {
  for (std::int64_t tile = begin; tile < end; tile += std::int64_t{kItems} * BlockSize()) {
    std::int64_t const first = tile + std::int64_t{kItems} * ThreadIndex();
    T values[kItems];
    T own = identity;
    SAPWOOD_UNROLL
    for (int k = 0; k < kItems; ++k) {
      values[k] = first + k < end ? read(first + k) : identity;
      own = op(own, values[k]);
    }
    Scanned<T> const scanned = BlockScan(own, identity, op, totals);
    T before = op(start, scanned.before);
    SAPWOOD_UNROLL
    for (int k = 0; k < kItems; ++k) {
      if (first + k < end) write(first + k, before);
      before = op(before, values[k]);
    }
    start = op(start, scanned.total);
  }
  return start;
}

/// A block owns `share` values in a row. Without `out` it only stores their total.
template <typename T, typename Op>
struct ScanShares {
  static constexpr int kThreads = 256;
  static constexpr int kItems = 4;
  T const* in;
  T* out;
  T* block_totals;
  std::int64_t count;
  std::int64_t share;
  T identity;
  Op op;

  SAPWOOD_DEVICE void operator()() const {
    auto* totals = SharedMemory<WaveTotals<T>>();
    auto const skip = [](std::int64_t, T const&) {};
    auto const value = [&](std::int64_t i) { return in[i]; };
    std::int64_t const begin = BlockIndex() * share;
    std::int64_t const end = Min(count, begin + share);
    if (out == nullptr) {
      T const total =
          BlockScanRange<kItems>(begin, end, identity, identity, op, value, skip, totals);
      if (ThreadIndex() == 0) block_totals[BlockIndex()] = total;
      return;
    }
    T const start = BlockScanRange<kItems>(
        0, BlockIndex(), identity, identity, op, [&](std::int64_t i) { return block_totals[i]; },
        skip, totals);
    BlockScanRange<kItems>(
        begin, end, start, identity, op, value,
        [&](std::int64_t i, T const& before) { out[i] = before; }, totals);
  }
};

/// Exclusive scan of device memory. `out` may be `in`. Without `scratch`, which grows as needed,
/// the call may wait for its kernels.
template <typename T, typename Op>
void ExclusiveScan(T const* in, T* out, std::int64_t count, T identity, Op op,
                   Buffer<T>* scratch = nullptr) {
  using Kernel = ScanShares<T, Op>;
  constexpr int kTile = Kernel::kThreads * Kernel::kItems;
  if (count == 0) return;
  std::int64_t const share = RoundUp(DivideUp(count, ResidentBlocks<Kernel>(count, kTile)), kTile);
  std::int64_t const blocks = DivideUp(count, share);
  Buffer<T> own;
  Buffer<T>& totals = scratch != nullptr ? *scratch : own;
  totals.Reserve(blocks - 1);
  Launch(Kernel{in, nullptr, totals.data(), count, share, identity, op}, blocks - 1,
         sizeof(WaveTotals<T>));
  Launch(Kernel{in, out, totals.data(), count, share, identity, op}, blocks, sizeof(WaveTotals<T>));
}

}  // namespace sapwood
