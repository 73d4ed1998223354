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

/// A team of `team` threads (one, part of a wave, a wave or the block) owns one of the `pieces`
/// parts of a segment, and stores its total at out[segment * pieces + piece].
template <typename T, typename Op>
struct ReducePieces {
  static constexpr int kThreads = 256;
  static constexpr int kLoadsInFlight = 8;
  T const* in;
  T* out;
  std::int64_t segments;
  std::int64_t length;
  std::int64_t pieces;
  int team;
  T identity;
  Op op;

  SAPWOOD_DEVICE void operator()() const {
    int const shift = LowestOne(team);
    std::int64_t const item = GridThread() >> shift;
    T total = identity;
    if (item < segments * pieces) {
      std::int64_t const segment = pieces == 1 ? item : item / pieces;
      T const* values = in + segment * length;
      std::int64_t const step = pieces * team;
      std::int64_t i = (item - segment * pieces) * team + (ThreadIndex() & (team - 1));
      for (; i < length; i += kLoadsInFlight * step) {
        T loaded[kLoadsInFlight];
        SAPWOOD_UNROLL
        for (int k = 0; k < kLoadsInFlight; ++k) {
          loaded[k] = i + k * step < length ? values[i + k * step] : identity;
        }
        SAPWOOD_UNROLL
        for (T const& value : loaded) total = op(total, value);
      }
    }
    total = team == kThreads ? BlockReduce(total, op, SharedMemory<WaveTotals<T>>())
                             : WaveReduce(total, op, team);
    if (item < segments * pieces && (ThreadIndex() & (team - 1)) == 0) out[item] = total;
  }
};

/// out[s] = the combination of in[s * length, (s + 1) * length). `scratch` grows as needed.
template <typename T, typename Op>
void SegmentedReduce(T const* in, T* out, std::int64_t segments, std::int64_t length, T identity,
                     Op op, Buffer<T>* scratch) {
  using Kernel = ReducePieces<T, Op>;
  if (segments == 0) return;
  auto const& limits = runtime::CurrentLimits();
  std::int64_t const resident = std::int64_t{limits.processors} * limits.threads_per_processor;
  int team = 1;
  while (team < limits.wave_size && std::int64_t{team} * Kernel::kLoadsInFlight < length) team *= 2;
  std::int64_t pieces = 1;
  // Long segments get blocks unless waves alone fill the device many times over.
  if (length >= std::int64_t{4} * Kernel::kThreads && segments * team < 8 * resident) {
    team = Kernel::kThreads;
    std::int64_t const worthwhile = length / (2 * Kernel::kLoadsInFlight * Kernel::kThreads);
    pieces = Max<std::int64_t>(1, Min(worthwhile, resident / (segments * team)));
  }
  if (pieces > 1) scratch->Reserve(segments * pieces);
  T* totals = pieces > 1 ? scratch->data() : out;
  Launch(Kernel{in, totals, segments, length, pieces, team, identity, op},
         DivideUp(segments * pieces * team, Kernel::kThreads), sizeof(WaveTotals<T>));
  if (pieces > 1) {
    Launch(Kernel{totals, out, segments, pieces, 1, Kernel::kThreads, identity, op}, segments,
           sizeof(WaveTotals<T>));
  }
}

}  // namespace sapwood
