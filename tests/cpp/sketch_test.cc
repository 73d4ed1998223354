#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "primitives/radix_sort.h"
#include "random.h"
#include "reference_model.h"
#include "sapwood/engine.h"
#include "setting.h"

namespace sapwood::test {
namespace {

TEST(RadixSort, IsStableAtFullAndPartialTiles) {
  for (int const count : {0, 1, 33, 4096, 4097, 9001}) {
    constexpr std::uint64_t kSorted = (1 << 24) - 1;
    Random random{1};
    std::vector<std::uint64_t> keys(count);
    std::vector<std::uint64_t> order(count);
    for (auto& key : keys) key = std::uint64_t{0x10307} * random.Below(700);
    std::iota(order.begin(), order.end(), 0);
    KeySorter sorter;
    sorter.Reserve(count);
    runtime::Copy(sorter.Keys(), keys.data(), 8 * keys.size());
    runtime::Copy(sorter.Values(), order.data(), 8 * keys.size());
    sorter.Sort(count, 24, true);
    std::vector<std::uint64_t> found(count);
    runtime::Copy(found.data(), sorter.Values(), 8 * keys.size());
    runtime::Wait();
    std::stable_sort(order.begin(), order.end(),
                     [&](auto a, auto b) { return (keys[a] & kSorted) < (keys[b] & kSorted); });
    EXPECT_TRUE(found == order) << count << " keys";
  }
}

struct Sample {
  /// Column 0 has 9 values, column 1 many and gaps, and column 2 is in order.
  explicit Sample(int count) : rows{count, 3, {}} {
    Random random{2};
    for (int r = 0; r < count; ++r) {
      rows.values.push_back(static_cast<float>(random.Below(9) - 4));
      rows.values.push_back(random.Chance(0.2) ? NAN : random.Between(-1, 1));
      rows.values.push_back(static_cast<float>(r));
      weights.push_back(random.Between(0.25, 4));
    }
  }

  [[nodiscard]] Summary Summarise(int size) const {
    double const total = std::accumulate(weights.begin(), weights.end(), 0.0);
    auto const sketch = SapwoodEngine()->MakeSketch(0, {{0, 0, 0}, size, total});
    sketch->Add(rows.View(), weights, 1);
    return sketch->Finish(1);
  }

  [[nodiscard]] std::map<float, double> WeightsOf(int column) const {
    std::map<float, double> sums;
    for (int r = 0; r < rows.rows; ++r) {
      if (!std::isnan(rows[r][column])) sums[rows[r][column]] += weights[r];
    }
    return sums;
  }

  TestRows rows;
  std::vector<float> weights;
};

/// The most that any value's rank differs, as a share of the total weight.
double RankError(std::map<float, double> const& exact, Summary const& summary, int column) {
  double rank = 0;
  double estimate = 0;
  double worst = 0;
  std::int64_t at = summary.offsets[column];
  for (auto const& [value, weight] : exact) {
    rank += weight;
    if (at < summary.offsets[column + 1] && summary.values[at] == value) {
      estimate += summary.weights[at++];
    }
    worst = std::max(worst, std::abs(rank - estimate));
  }
  return at == summary.offsets[column + 1] ? worst / rank : 1;
}

TEST(Sketch, KeepsFewValuesWholeAndTheRanksOfMany) {
  constexpr int kSize = 64;
  Sample const sample{1700};
  for (int const chunks : {1, 17}) {
    Setting const setting{"_SAPWOOD_CHUNK_CELLS", 5100 / chunks};
    Summary const summary = sample.Summarise(kSize);
    EXPECT_LT(RankError(sample.WeightsOf(0), summary, 0), 1e-12);
    for (int const column : {1, 2}) {
      auto const exact = sample.WeightsOf(column);
      // Half a step for each thinning: the chunks', two rounds of merges, and the last merge.
      EXPECT_LE(RankError(exact, summary, column), (chunks == 1 ? 0.5 : 2.0) / kSize);
      EXPECT_LE(summary.offsets[column + 1] - summary.offsets[column], kSize + 2);
      EXPECT_EQ(summary.values[summary.offsets[column]], exact.begin()->first);
      EXPECT_EQ(summary.values[summary.offsets[column + 1] - 1], exact.rbegin()->first);
    }
  }
}

TEST(Sketch, CountsEntriesAndSeesInfinity) {
  Sample sample{300};
  auto const& values = sample.rows.values;
  EXPECT_FALSE(sample.Summarise(0).has_infinity);
  sample.rows.values[3] = -INFINITY;
  Summary const summary = sample.Summarise(0);
  EXPECT_TRUE(summary.has_infinity);
  EXPECT_EQ(summary.entries,
            std::count_if(values.begin(), values.end(), [](float x) { return !std::isnan(x); }));
}

}  // namespace
}  // namespace sapwood::test
