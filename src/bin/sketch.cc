// Each chunk of a table is sorted and thinned to a digest, and every few digests are merged and
// thinned again. A value passes through as many thinnings as the logarithm of the number of chunks.
#include "bin/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "bin/summarise.h"
#include "primitives/ordered_bits.h"
#include "runtime/context.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

constexpr std::size_t kDigestsPerMerge = 4;
constexpr int kTotalWeightBits = 52;

class DeviceSketch : public Sketch {
 public:
  explicit DeviceSketch(SketchParams const& params)
      : device_{runtime::ScopedDevice()},
        counts_only_{params.size == 0},
        units_per_weight_{
            std::ldexp(1.0, kTotalWeightBits - std::ilogb(std::max(params.total_weight, 1e-50)))},
        categorical_{params.categorical},
        census_(1),
        summariser_{static_cast<std::uint32_t>(params.categorical.size()), params.size} {
    census_.Zero();
  }

  void Add(Table const& table, Span<float const> weights, int threads) override {
    runtime::DeviceScope const scope{device_};
    Buffer<float> row_weights;
    ForEachCells(table, threads, [&](Cells const& cells, std::int64_t first_row) {
      Keying keying{categorical_.data(), nullptr, units_per_weight_,
                    census_.data(),      nullptr, nullptr};
      if (counts_only_) return MakeKeys(cells, keying);
      Shelve();
      if (!weights.empty()) {
        row_weights.Reserve(cells.chunk.rows);
        runtime::Copy(row_weights.data(), weights.data() + first_row,
                      sizeof(float) * cells.chunk.rows);
        keying.row_weights = row_weights.data();
      }
      KeySorter const& sorter = summariser_.Reserve(cells.count);
      keying.keys = sorter.Keys();
      keying.weights = sorter.Values();
      MakeKeys(cells, keying);
      summariser_.Summarise(cells.count,
                            weights.empty() ? static_cast<std::uint64_t>(units_per_weight_) : 0);
      pending_ = true;
    });
  }

  Summary Finish(int threads) override {
    runtime::DeviceScope const scope{device_};
    Census const census = census_.ToHost()[0];
    if (census.stray != 0)
      throw InvalidInput{"The sparse matrix has an entry past its last column."};
    Summary summary;
    summary.entries = census.entries;
    summary.has_infinity = census.infinite != 0;
    summary.offsets.resize(categorical_.size() + 1);
    Shelve();
    if (digests_.size() > 1) Merge(0);
    if (digests_.empty()) return summary;

    Digest const& digest = digests_.front();
    std::vector<std::uint64_t> words(digest.keys.size());
    runtime::Wait();
    runtime::Download(words.data(), digest.keys.data(), digest.keys.bytes(), threads);
    summary.values.reserve(words.size());
    for (std::uint64_t const key : words) {
      ++summary.offsets[(key >> 32) + 1];
      summary.values.push_back(FromOrderedBits(static_cast<std::uint32_t>(key)));
    }
    std::partial_sum(summary.offsets.begin(), summary.offsets.end(), summary.offsets.begin());
    runtime::Download(words.data(), digest.weights.data(), digest.weights.bytes(), threads);
    summary.weights.reserve(words.size());
    for (std::uint64_t const units : words) {
      summary.weights.push_back(static_cast<double>(units) / units_per_weight_);
    }
    return summary;
  }

 private:
  struct Digest {
    Buffer<std::uint64_t> keys;
    Buffer<std::uint64_t> weights;
    int merges;
  };

  void Keep(int merges) {
    std::int64_t const kept = summariser_.Kept();
    Digest digest{Buffer<std::uint64_t>(kept), Buffer<std::uint64_t>(kept), merges};
    runtime::Copy(digest.keys.data(), summariser_.Sorter().Keys(), digest.keys.bytes());
    runtime::Copy(digest.weights.data(), summariser_.Sorter().Values(), digest.weights.bytes());
    digests_.push_back(std::move(digest));
  }

  /// Takes the last chunk's digest, which was left running while the next chunk arrived.
  void Shelve() {
    if (!std::exchange(pending_, false)) return;
    Keep(0);
    while (digests_.size() >= kDigestsPerMerge &&
           digests_[digests_.size() - kDigestsPerMerge].merges == digests_.back().merges) {
      Merge(digests_.size() - kDigestsPerMerge);
    }
  }

  void Merge(std::size_t first) {
    std::int64_t count = 0;
    for (std::size_t i = first; i < digests_.size(); ++i) {
      count += static_cast<std::int64_t>(digests_[i].keys.size());
    }
    KeySorter const& sorter = summariser_.Reserve(count);
    for (std::size_t i = first, at = 0; i < digests_.size(); at += digests_[i++].keys.size()) {
      runtime::Copy(sorter.Keys() + at, digests_[i].keys.data(), digests_[i].keys.bytes());
      runtime::Copy(sorter.Values() + at, digests_[i].weights.data(), digests_[i].weights.bytes());
    }
    summariser_.Summarise(count, 0);
    int const merges = digests_[first].merges + 1;
    digests_.resize(first);
    Keep(merges);
  }

  int device_;
  bool counts_only_;
  double units_per_weight_;
  Buffer<std::uint8_t> categorical_;
  Buffer<Census> census_;
  Summariser summariser_;
  bool pending_{false};
  std::vector<Digest> digests_;
};

}  // namespace

std::unique_ptr<Sketch> MakeDeviceSketch(SketchParams const& params) {
  return std::make_unique<DeviceSketch>(params);
}

}  // namespace sapwood
