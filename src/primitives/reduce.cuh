// Reductions for an associative operator that commutes. Each combines in a fixed order.
#pragma once

#include <cstdint>

#include "primitives/scan.cuh"
#include "runtime/buffer.h"
#include "runtime/kernel.cuh"

namespace sapwood {

struct Larger {
  template <typename T>
  SAPWOOD_HOST_DEVICE T operator()(T a, T b) const {
    return Max(a, b);
  }
};

/// Over each aligned group of `lanes` lanes, a power of two. Every lane gets its group's result.
template <typename T, typename Op>
SAPWOOD_DEVICE T WaveReduce(T value, Op op, int lanes = WaveSize()) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = op(value, Shuffle(value, Lane() ^ distance));
  }
  return value;
}

/// Every thread gets the result. `totals` is free again on return.
template <typename T, typename Op>
SAPWOOD_DEVICE T BlockReduce(T value, Op op, WaveTotals<T>* totals) {
  value = WaveReduce(value, op);
  if (Lane() == 0) totals->at[WaveIndex()] = value;
  SyncBlock();  // Every wave's total is written.
  value = totals->at[0];
  for (int wave = 1; wave < WaveCount(); ++wave) value = op(value, totals->at[wave]);
  SyncBlock();  // And has been read.
  return value;
}

/// A team of `team` threads (one, part of a wave, a wave or the block) owns one of the `sections`
/// of a segment, and stores its total at out[segment * sections + section]. A segment is `packs`
/// loads of `kPack` values.
template <typename T, typename Op, int kPack>
struct ReduceSections {
  static constexpr int kThreads = 1024;
  static constexpr int kUsualThreads = 256;
  static constexpr int kLoadsInFlight = kPack == 1 ? 8 : 4;
  struct alignas(kPack == 1 ? alignof(T) : kPack * sizeof(T)) Pack {
    T at[kPack];
  };
  T const* in;
  T* out;
  std::int64_t items;  ///< Segments x sections.
  std::int64_t packs;
  int sections;
  int team;
  T identity;
  Op op;

  /// Combines every `step`-th of the `left` packs from `next` on.
  [[nodiscard]] SAPWOOD_DEVICE T Combine(Pack const* next, std::int64_t left, int step) const {
    T total = identity;
    for (; left > 0; left -= kLoadsInFlight * step) {
      auto const reach = static_cast<int>(Min<std::int64_t>(left, kLoadsInFlight * step));
      Pack loaded[kLoadsInFlight] = {};
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (k * step < reach) loaded[k] = next[k * step];
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        SAPWOOD_UNROLL
        for (T const& value : loaded[k].at) total = op(total, k * step < reach ? value : identity);
      }
      next += reach;
    }
    return total;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const item = GridThread() >> LowestOne(team);
    int const member = ThreadIndex() & (team - 1);
    T total = identity;
    if (item < items) {
      // Segments are cut only when they are few, which spares a 64-bit division.
      std::int64_t const segment = sections == 1 ? item : static_cast<int>(item) / sections;
      int const first = static_cast<int>(item - segment * sections) * team + member;
      total = Combine(reinterpret_cast<Pack const*>(in) + segment * packs + first, packs - first,
                      sections * team);
    }
    total = team > WaveSize() ? BlockReduce(total, op, SharedMemory<WaveTotals<T>>())
                              : WaveReduce(total, op, team);
    if (item < items && member == 0) out[item] = total;
  }
};

/// Chooses the teams from the shape, and queues the kernels.
template <int kPack, typename T, typename Op>
void ReducePacks(T const* in, T* out, std::int64_t segments, std::int64_t packs, T identity, Op op,
                 Buffer<T>* scratch) {
  using Kernel = ReduceSections<T, Op, kPack>;
  constexpr int kBlock = Kernel::kUsualThreads;
  auto const& limits = runtime::CurrentLimits();
  // Registers let at least half of the threads be resident, which is enough to saturate memory.
  std::int64_t const resident = std::int64_t{limits.processors} * limits.threads_per_processor / 2;
  std::int64_t const busy_threads = DivideUp(packs, Kernel::kLoadsInFlight);
  int team = 1;
  while (team < limits.wave_size && team < busy_threads) team *= 2;
  if (2 * busy_threads >= kBlock) team = kBlock;
  int sections = 1;
  if (team == kBlock && 2 * segments <= limits.processors) {
    sections = static_cast<int>(
        Max<std::int64_t>(1, Min(busy_threads / (2 * kBlock), resident / (segments * kBlock))));
  } else if (team == kBlock) {
    // Larger blocks fill the device without a second launch.
    while (team < Kernel::kThreads && 2 * team <= busy_threads && 2 * team * segments <= resident) {
      team *= 2;
    }
  }
  if (sections > 1) scratch->Reserve(segments * sections);
  T* totals = sections > 1 ? scratch->data() : out;
  int const threads = Max(team, kBlock);
  Launch(Kernel{in, totals, segments * sections, packs, sections, team, identity, op},
         DivideUp(segments * sections * team, threads), sizeof(WaveTotals<T>), threads);
  if (sections > 1) {
    Launch(ReduceSections<T, Op, 1>{totals, out, segments, sections, 1, kBlock, identity, op},
           segments, sizeof(WaveTotals<T>), kBlock);
  }
}

/// out[s] = the combination of in[s * length, (s + 1) * length). `scratch` grows as needed.
template <typename T, typename Op>
void SegmentedReduce(T const* in, T* out, std::int64_t segments, std::int64_t length, T identity,
                     Op op, Buffer<T>* scratch) {
  constexpr int kPack = sizeof(Words4) % sizeof(T) == 0 ? sizeof(Words4) / sizeof(T) : 1;
  if (segments == 0) return;
  if (length % kPack == 0 && reinterpret_cast<std::uintptr_t>(in) % sizeof(Words4) == 0) {
    ReducePacks<kPack>(in, out, segments, length / kPack, identity, op, scratch);
  } else {
    ReducePacks<1>(in, out, segments, length, identity, op, scratch);
  }
}

}  // namespace sapwood
