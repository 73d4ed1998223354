// The scans and the segmented reduction beside CUB's, as a Markdown table. Every result is checked
// before it is timed. Values are small integers, so float sums are exact in any order.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <functional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "primitives/reduce.cuh"
#include "primitives/scan.cuh"

namespace sapwood {
namespace {

constexpr int kCount = 20'000'000;
/// Runs take turns among copies of the input, which together are several times any L2 cache.
constexpr int kCopies = 4;
constexpr int kRuns = 31;
constexpr int kBlock = 256;

using Operation = std::function<void(float const* in, float* out)>;

void Check(cudaError_t status) { runtime::Check(status, "running the benchmark"); }

/// A block scans one value per thread, for every so many tiles.
template <bool kCub>
struct ScanTiles {
  static constexpr int kThreads = kBlock;
  using Cub = cub::BlockScan<float, kBlock, cub::BLOCK_SCAN_WARP_SCANS>;
  float const* in;
  float* out;

  SAPWOOD_DEVICE void operator()() const {
    for (std::int64_t i = GridThread(); i < kCount; i += GridSize()) {
      if constexpr (kCub) {
        float before = 0;
        Cub{*SharedMemory<Cub::TempStorage>()}.ExclusiveSum(in[i], before);
        SyncBlock();  // The storage is free again, as `BlockScan` leaves its own.
        out[i] = before;
      } else {
        out[i] = BlockScan(in[i], 0.0F, Plus{}, SharedMemory<WaveTotals<float>>()).before;
      }
    }
  }

  static void Queue(float const* in, float* out) {
    static_assert(kCount % kBlock == 0);
    Launch(ScanTiles{in, out}, ResidentBlocks<ScanTiles>(kCount),
           Max(sizeof(Cub::TempStorage), sizeof(WaveTotals<float>)));
  }
};

class Bench {
 public:
  Bench() : values_(kCount), out_(kCount), cub_scratch_(std::size_t{16} << 20) {
    std::minstd_rand random;
    for (float& value : values_) value = static_cast<float>(random() % 7) - 3;
    for (auto& copy : copies_) copy = Buffer<float>{values_};
    for (auto& event : events_) Check(cudaEventCreate(&event));
  }

  void Scans() {
    Compare("block scan of 256", Prefixes(kBlock), ScanTiles<false>::Queue, ScanTiles<true>::Queue);
    Compare(
        "device scan", Prefixes(kCount),
        [&](float const* in, float* out) {
          ExclusiveScan(in, out, kCount, 0.0F, Plus{}, &scratch_);
        },
        [&](float const* in, float* out) {
          std::size_t bytes = cub_scratch_.bytes();
          Check(cub::DeviceScan::ExclusiveSum(cub_scratch_.data(), bytes, in, out, kCount,
                                              runtime::ThreadStream()));
        });
  }

  void Reduction(int length) {
    int const segments = kCount / length;
    std::vector<float> sums(segments);
    std::vector<int> starts{0};
    for (float& sum : sums) {
      for (int i = 0; i < length; ++i) sum += values_[starts.back() + i];
      starts.push_back(starts.back() + length);
    }
    Buffer<int> const offsets{starts};
    Compare(
        "reduce " + std::to_string(segments) + " x " + std::to_string(length), sums,
        [&](float const* in, float* out) {
          SegmentedReduce(in, out, segments, length, 0.0F, Plus{}, &scratch_);
        },
        [&](float const* in, float* out) {
          std::size_t bytes = cub_scratch_.bytes();
          Check(cub::DeviceSegmentedReduce::Sum(cub_scratch_.data(), bytes, in, out, segments,
                                                offsets.data(), offsets.data() + 1,
                                                runtime::ThreadStream()));
        });
  }

 private:
  [[nodiscard]] std::vector<float> Prefixes(int length) const {
    std::vector<float> before(kCount);
    for (int i = 1; i < kCount; ++i)
      before[i] = i % length == 0 ? 0 : before[i - 1] + values_[i - 1];
    return before;
  }

  /// The median, in microseconds. Runs are queued back to back, so the host's time is hidden.
  double Time(std::string const& name, std::vector<float> const& expected, Operation const& run) {
    runtime::Fill(out_.data(), 0xff, out_.bytes());
    run(copies_[kCopies - 1].data(), out_.data());
    std::vector<float> found(expected.size());
    runtime::Copy(found.data(), out_.data(), found.size() * sizeof(float));
    runtime::Wait();
    if (found != expected) throw std::runtime_error{name + " gave a wrong result"};
    for (int i = 0; i <= kRuns; ++i) {
      run(copies_[i % kCopies].data(), out_.data());
      Check(cudaEventRecord(events_[i], runtime::ThreadStream()));
    }
    runtime::Wait();
    std::vector<float> times(kRuns);
    for (int i = 0; i < kRuns; ++i)
      Check(cudaEventElapsedTime(&times[i], events_[i], events_[i + 1]));
    std::sort(times.begin(), times.end());
    return 1e3 * times[kRuns / 2];
  }

  void Compare(std::string const& name, std::vector<float> const& expected, Operation const& ours,
               Operation const& cub) {
    double const our_time = Time("Sapwood's " + name, expected, ours);
    double const cub_time = Time("CUB's " + name, expected, cub);
    auto const bytes = static_cast<double>(sizeof(float) * (kCount + expected.size()));
    std::printf("| %s | %.1f | %.1f | %.2f | %.0f |\n", name.c_str(), our_time, cub_time,
                cub_time / our_time, bytes / our_time / 1e3);
  }

  std::vector<float> values_;
  Buffer<float> copies_[kCopies];
  Buffer<float> out_;
  Buffer<float> scratch_;
  Buffer<std::byte> cub_scratch_;
  cudaEvent_t events_[kRuns + 1]{};
};

}  // namespace
}  // namespace sapwood

int main() try {
  sapwood::runtime::DeviceScope const scope{0};
  std::printf("%s, %d floats\n\n", sapwood::runtime::DeviceName().c_str(), sapwood::kCount);
  std::puts("| Operation | Sapwood, µs | CUB, µs | Speed-up | Sapwood, GB/s |");
  std::puts("|---|---:|---:|---:|---:|");
  sapwood::Bench bench;
  bench.Scans();
  for (int const length : {2, 4, 10, 32, 100, 500, 1'000, 2'000, 4'000, 4'999, 10'000, 20'000,
                           40'000, 100'000, 200'000, 1'000'000, 10'000'000}) {
    bench.Reduction(length);
  }
  return 0;
} catch (std::exception const& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
