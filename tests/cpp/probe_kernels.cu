#include <limits>

#include "primitives/reduce.cuh"
#include "primitives/scan.cuh"
#include "primitives/sort.cuh"
#include "probe_kernels.h"

namespace sapwood::test {
namespace {

struct ScanProbe {
  static constexpr int kThreads = 1024;
  Affine const* in;
  Affine* out;
  std::int64_t count;
  Affine identity;

  SAPWOOD_DEVICE void operator()() const {
    Affine const total = BlockScanRange(
        0, count, identity, identity, Then{}, [&](std::int64_t i) { return in[i]; },
        [&](std::int64_t i, Affine before) { out[i] = before; },
        SharedMemory<WaveTotals<Affine>>());
    if (ThreadIndex() == BlockSize() - 1) out[count] = total;
  }
};

/// Sorts in shared memory, where a race checker looks.
struct SortProbe {
  static constexpr int kThreads = 256;
  std::uint32_t* keys;
  int count;

  SAPWOOD_DEVICE void operator()() const {
    auto* shared = SharedMemory<std::uint32_t>();
    for (int i = ThreadIndex(); i < count; i += BlockSize()) shared[i] = keys[i];
    SyncBlock();  // The keys are written.
    BlockSort(shared, count);
    for (int i = ThreadIndex(); i < count; i += BlockSize()) keys[i] = shared[i];
  }
};

struct ChunkProbe {
  static constexpr int kThreads = 128;
  Chunk chunk;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i >= chunk.rows * chunk.columns) return;
    out[i] = chunk.At(i / chunk.columns, static_cast<int>(i % chunk.columns));
  }
};

template <typename T, typename Op>
std::vector<T> Reduce(std::vector<T> const& values, int skip, int segments, int length, T identity,
                      Op op) {
  Buffer<T> const in{values};
  Buffer<T> const out{std::vector<T>(segments, std::numeric_limits<T>::quiet_NaN())};
  Buffer<T> scratch;
  SegmentedReduce(in.data() + skip, out.data(), segments, length, identity, op, &scratch);
  return out.ToHost();
}

}  // namespace

std::vector<Affine> ScanInOneBlock(std::vector<Affine> const& values, int threads) {
  Buffer<Affine> const in{values};
  Buffer<Affine> const out{std::vector<Affine>(values.size() + 1)};
  Launch(ScanProbe{in.data(), out.data(), static_cast<std::int64_t>(values.size()), kUnchanged}, 1,
         sizeof(WaveTotals<Affine>), threads);
  return out.ToHost();
}

std::vector<Affine> ScanOnDevice(std::vector<Affine> const& values, bool in_place) {
  Buffer<Affine> const in{values};
  Buffer<Affine> const other{std::vector<Affine>(values.size())};
  Buffer<Affine> const& out = in_place ? in : other;
  ExclusiveScan(in.data(), out.data(), static_cast<std::int64_t>(values.size()), kUnchanged,
                Then{});
  return out.ToHost();
}

std::vector<float> SumSegments(std::vector<float> const& values, int skip, int segments,
                               int length) {
  return Reduce(values, skip, segments, length, 0.0F, Plus{});
}

std::vector<double> MaxSegments(std::vector<double> const& values, int skip, int segments,
                                int length) {
  return Reduce(values, skip, segments, length, std::numeric_limits<double>::lowest(), Larger{});
}

std::vector<std::uint32_t> SortInOneBlock(std::vector<std::uint32_t> const& keys, int threads) {
  Buffer<std::uint32_t> const sorted{keys};
  Launch(SortProbe{sorted.data(), static_cast<int>(keys.size())}, 1, sorted.bytes(), threads);
  return sorted.ToHost();
}

void ReadChunk(Chunk const& chunk, float* out) {
  Launch(ChunkProbe{chunk, out}, DivideUp(chunk.rows * chunk.columns, ChunkProbe::kThreads));
}

}  // namespace sapwood::test
