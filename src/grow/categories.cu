// Scoring categorical splits, from the prefix sums that grow/score.cu leaves.
#include <algorithm>

#include "grow/filter.h"
#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/category_set.h"
#include "primitives/reduce.cuh"
#include "primitives/sort.cuh"

namespace sapwood {
namespace {

/// A feature with more is sorted in device memory.
constexpr std::uint32_t kMaxSharedCategories = 2048;
constexpr std::uint32_t kCategoriesPerThread = 4;
/// The grid has this many blocks for each processor, if their scratch memory fits the budget.
constexpr std::size_t kCategoryBlocksPerProcessor = 16;
constexpr std::size_t kCategoryScratchBytes = std::size_t{32} << 20;

struct alignas(16) Ranked {
  double score;
  std::uint32_t category;

  SAPWOOD_DEVICE bool operator<(Ranked const& that) const {
    return score < that.score || (score == that.score && category < that.category);
  }
};

struct alignas(16) Totals {
  WaveTotals<Sum> sums;
  WaveTotals<std::uint64_t> keys;
};

/// A block owns some categorical features of one node.
///
/// With few categories each is tried alone on the right, missing values on the left and then on the
/// right. Otherwise they are sorted by weight and the first m go right: for m rising from 1 with
/// missing values on the left, then falling from the last with them on the right.
template <typename Judge>
struct ScoreSets {
  static constexpr int kThreads = 256;
  GrowView g;
  Pass pass;
  CategoryScratch scratch;

  struct Feature {
    int index;
    Sum const* prefix;
    std::uint32_t bins;
    std::int64_t stride;

    [[nodiscard]] SAPWOOD_DEVICE Sum Own(int t, std::uint32_t bin) const {
      return bin == 0 ? prefix[t * stride]
                      : prefix[t * stride + bin] - prefix[t * stride + bin - 1];
    }
    [[nodiscard]] SAPWOOD_DEVICE Sum Present(int t) const { return prefix[t * stride + bins - 1]; }
  };

  /// Tries `orders` splits. If the best beats `best`, stores it with the categories that
  /// `fill(order, add)` adds, and with `default_left(order)`.
  template <typename Left, typename DefaultLeft, typename FillSet>
  SAPWOOD_DEVICE std::uint64_t Try(Judge const& judge, int feature, std::uint32_t orders, Left left,
                                   DefaultLeft default_left, FillSet fill, std::uint64_t best,
                                   std::int64_t candidate) const {
    int const direction = Direction(g.rules, feature);
    std::uint64_t key = 0;
    for (std::uint32_t order = ThreadIndex(); order < orders; order += BlockSize()) {
      key = Max(key,
                CandidateKey(judge.Gain([&](int t) { return left(t, order); }, direction), order));
    }
    key = BlockReduce(key, Larger{}, &SharedMemory<Totals>()->keys);
    std::uint64_t const found = CandidateKey(GainOf(key), feature);
    if (found <= best) return best;
    std::uint32_t const order = OrderOf(key);
    std::int64_t const at = g.candidate_capacity + candidate;
    if (ThreadIndex() == 0) g.candidates[at] = {0, default_left(order)};
    for (int t = ThreadIndex(); t < judge.Targets(); t += BlockSize()) {
      g.candidate_lefts[at * judge.Targets() + t] = left(t, order);
    }
    std::uint32_t* set = g.candidate_sets + candidate * g.set_words;
    for (int word = ThreadIndex(); word < g.set_words; word += BlockSize()) set[word] = 0;
    SyncBlock();  // The set is clear.
    fill(order,
         [set](std::uint32_t category) { AtomicOr(set + category / 32, CategoryBit(category)); });
    SyncBlock();  // The sorted categories have been read.
    return found;
  }

  SAPWOOD_DEVICE std::uint64_t TryEach(Judge const& judge, Feature const& f, std::uint64_t best,
                                       std::int64_t candidate) const {
    auto const default_left = [](std::uint32_t order) { return order % 2 == 0; };
    auto const left = [&](int t, std::uint32_t order) {
      return (default_left(order) ? judge.Total(t) : f.Present(t)) - f.Own(t, order / 2);
    };
    auto const fill = [](std::uint32_t order, auto add) {
      if (ThreadIndex() == 0) add(order / 2);
    };
    return Try(judge, f.index, 2 * f.bins, left, default_left, fill, best, candidate);
  }

  SAPWOOD_DEVICE std::uint64_t TrySorted(Judge const& judge, Feature const& f, std::uint64_t best,
                                         std::int64_t candidate) const {
    auto* own = reinterpret_cast<Ranked*>(scratch.memory) +
                BlockIndex() * scratch.max_bins * (1 + judge.Targets());
    auto* before = reinterpret_cast<Sum*>(own + scratch.max_bins);
    Ranked* sorted = f.bins <= kMaxSharedCategories
                         ? reinterpret_cast<Ranked*>(SharedMemory<Totals>() + 1)
                         : own;
    for (std::uint32_t c = ThreadIndex(); c < f.bins; c += BlockSize()) {
      sorted[c] = {judge.CategoryScore([&](int t) { return f.Own(t, c); }), c};
    }
    SyncBlock();  // The scores are written.
    BlockSort(sorted, static_cast<int>(f.bins));
    for (int t = 0; t < judge.Targets(); ++t) {
      BlockScanRange<2>(
          0, f.bins, Sum{}, Sum{}, Plus{},
          [&](std::int64_t i) { return f.Own(t, sorted[i].category); },
          [&](std::int64_t i, Sum sum) { before[std::int64_t{t} * f.bins + i] = sum; },
          &SharedMemory<Totals>()->sums);
    }
    SyncBlock();  // The sums are written.
    std::uint32_t const steps = Min<std::uint32_t>(g.rules.max_cat_threshold, f.bins) - 1;
    auto const default_left = [&](std::uint32_t order) { return order < steps; };
    auto const right_count = [&](std::uint32_t order) {
      return order < steps ? order + 1 : f.bins - 1 - (order - steps);
    };
    auto const left = [&](int t, std::uint32_t order) {
      return (default_left(order) ? judge.Total(t) : f.Present(t)) -
             before[std::int64_t{t} * f.bins + right_count(order)];
    };
    auto const fill = [&](std::uint32_t order, auto add) {
      for (std::uint32_t i = ThreadIndex(); i < right_count(order); i += BlockSize()) {
        add(sorted[i].category);
      }
    };
    return Try(judge, f.index, 2 * steps, left, default_left, fill, best, candidate);
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const jobs = pass.Count(g);
    std::uint32_t const tasks = TasksPerJob(g, jobs, g.categorical_count);
    for (std::int64_t item = BlockIndex(); item < std::int64_t{2} * jobs * tasks;
         item += BlockCount()) {
      auto const job = static_cast<std::uint32_t>(item / tasks / 2);
      auto const side = static_cast<int>(item / tasks % 2);
      if (side >= pass.Sides()) continue;
      int const node = pass.FirstNode(job) + side;
      Judge const judge{g, node};
      Sum const* prefix = g.Histogram(pass.HistogramOf(g, job, side), 0);
      std::uint64_t best = 0;
      for (std::int64_t i = item % tasks; i < g.categorical_count; i += tasks) {
        int const index = g.categorical_features[i];
        FeatureLayout const layout = g.bins.feature_layout[index];
        if (layout.bins == 0 || !MaySplit(g, pass.depth, node, index)) continue;
        Feature const f{index, prefix + layout.first_bin, layout.bins, g.bins.total_bins};
        best = f.bins < g.rules.max_cat_to_onehot ? TryEach(judge, f, best, item)
                                                  : TrySorted(judge, f, best, item);
      }
      if (ThreadIndex() == 0 && best != 0) AtomicMax(&g.nodes[node].best, best);
    }
  }
};

template <typename Judge>
void LaunchSets(GrowView const& g, Pass const& pass, CategoryScratch const& scratch) {
  int const threads = Min(
      ScoreSets<Judge>::kThreads,
      RoundUp(static_cast<int>(DivideUp(scratch.max_bins, kCategoriesPerThread)), kMaxWaveSize));
  Launch(ScoreSets<Judge>{g, pass, scratch},
         Min<std::int64_t>(scratch.blocks, std::int64_t{2} * pass.max_jobs * g.categorical_count),
         sizeof(Totals) + sizeof(Ranked) * Min(scratch.max_bins, kMaxSharedCategories), threads);
}

}  // namespace

std::size_t CategoryScratchBytesPerBlock(std::uint32_t max_bins, int targets) {
  static_assert(sizeof(Ranked) == sizeof(Sum));
  return sizeof(Sum) * max_bins * (1 + targets);
}

int CategoryBlocks(runtime::Limits const& limits, std::size_t scratch_bytes_per_block) {
  return static_cast<int>(std::clamp<std::size_t>(kCategoryScratchBytes / scratch_bytes_per_block,
                                                  1,
                                                  kCategoryBlocksPerProcessor * limits.processors));
}

void ScoreCategories(GrowView const& g, Pass const& pass, CategoryScratch const& scratch) {
  (g.rules.vector_leaves ? LaunchSets<VectorJudge> : LaunchSets<ScalarJudge>)(g, pass, scratch);
}

}  // namespace sapwood
