// Scoring numeric splits. A wave takes one feature of a node at a time, and a lane one bin. A
// split's gain is its children's as leaves less the node's own, as grow/gain.h defines it.
#include <algorithm>
#include <type_traits>

#include "grow/feature_splits.cuh"
#include "grow/filter.h"
#include "grow/fixed_point.cuh"
#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/reduce.cuh"

namespace sapwood {
namespace {

constexpr int kScoreThreads = 128;
/// Several times the waves that are resident, so that uneven features even out.
constexpr std::size_t kScoringTasksPerProcessor = 128;
/// Fewer tasks are made if their candidates would take more.
constexpr std::size_t kCandidateBytes = std::size_t{32} << 20;
constexpr int kScanLoadsInFlight = 8;

/// Calls `use(bin, prefix, whole)` with the inclusive prefix sums of `built`, and with the entries
/// of `rest` if there is one. The wave must sync before lanes read what others stored.
template <int kLoadsInFlight, typename Use>
SAPWOOD_DEVICE void ScanBins(Sum const* built, Sum const* rest, std::uint32_t bins, Use use) {
  Sum carry{};
  for (std::uint32_t first = 0; first < bins; first += kLoadsInFlight * WaveSize()) {
    Sum own[kLoadsInFlight];
    Sum whole[kLoadsInFlight];
    SAPWOOD_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      std::uint32_t const bin = first + k * WaveSize() + Lane();
      own[k] = bin < bins ? built[bin] : Sum{};
      whole[k] = bin < bins && rest != nullptr ? rest[bin] : Sum{};
    }
    SAPWOOD_UNROLL
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (first + k * WaveSize() >= bins) break;
      std::uint32_t const bin = first + k * WaveSize() + Lane();
      Sum const prefix = carry + WaveScan(own[k], Plus{});
      carry = Shuffle(prefix, WaveSize() - 1);
      if (bin < bins) use(bin, prefix, whole[k]);
    }
  }
}

/// The same for the bins of one slot. They pass through `scratch` so that each lane gets a run of
/// them, and the wave needs one scan in all. `use` may write to `scratch`, which may be `built`.
template <typename Use>
SAPWOOD_DEVICE void ScanSlot(Sum const* built, Sum const* rest, std::uint32_t bins, Sum* scratch,
                             Use use) {
  constexpr int kRun = kSlotCodes / kMinWaveSize;
  if (bins <= 2U * WaveSize()) return ScanBins<2>(built, rest, bins, use);
  // Neither neighbouring bins nor neighbouring runs share a bank.
  auto const place = [scratch](std::uint32_t bin) { return scratch + (bin ^ bin / kRun % kRun); };
  auto const for_each_bin = [](auto visit) {
    SAPWOOD_UNROLL
    for (int k = 0; k < kRun; ++k) {
      if (k * WaveSize() < kSlotCodes)
        visit(k, static_cast<std::uint32_t>(k * WaveSize() + Lane()));
    }
  };
  Sum own[kRun];
  Sum whole[kRun];
  for_each_bin([&](int k, std::uint32_t bin) {
    own[k] = bin < bins ? built[bin] : Sum{};
    whole[k] = bin < bins && rest != nullptr ? rest[bin] : Sum{};
  });
  SyncWave();  // The bins have been read.
  for_each_bin([&](int k, std::uint32_t bin) { *place(bin) = own[k]; });
  SyncWave();  // They are in their places.
  bool const has_run = Lane() < kMinWaveSize;
  Sum total{};
  SAPWOOD_UNROLL
  for (int k = 0; k < kRun; ++k)
    own[k] = total = total + (has_run ? *place(Lane() * kRun + k) : Sum{});
  Sum const before = WaveScan(total, Plus{}) - total;
  SAPWOOD_UNROLL
  for (int k = 0; k < kRun; ++k) {
    if (has_run) *place(Lane() * kRun + k) = before + own[k];
  }
  SyncWave();  // So are their prefix sums.
  for_each_bin([&](int k, std::uint32_t bin) { own[k] = *place(bin); });
  SyncWave();  // Which have been read.
  for_each_bin([&](int k, std::uint32_t bin) {
    if (bin < bins) use(bin, own[k], whole[k]);
  });
}

/// A wave owns some features of one job. A feature's prefix sums replace its histograms only if
/// they will be read again; one that fits is scored from a copy in shared memory.
template <typename Judge>
struct ScoreStored {
  static constexpr int kThreads = kScoreThreads;
  static constexpr int kBlocksPerProcessor = 4;
  static constexpr bool kCopies = std::is_same_v<Judge, ScalarJudge>;
  GrowView g;
  Pass pass;

  struct Job {
    Sum* histograms[2];
    int derived;  ///< The side whose histogram is derived, or -1.
  };

  SAPWOOD_DEVICE void Scan(Job const& job, FeatureLayout const& layout, Sum* copy) const {
    bool const stores = copy == nullptr || (pass.kind == kKeptJob && !pass.last);
    int const scans = job.derived >= 0 ? 1 : pass.Sides();
    for (int i = 0; i < scans * g.targets; ++i) {
      int const side = job.derived >= 0 ? 1 - job.derived : i % scans;
      std::int64_t const at = std::int64_t{i / scans} * g.bins.total_bins + layout.first_bin;
      Sum* own = (side == 0 ? job.histograms[0] : job.histograms[1]) + at;
      Sum* rest =
          job.derived < 0 ? nullptr : (side == 0 ? job.histograms[1] : job.histograms[0]) + at;
      auto const use = [&](std::uint32_t bin, Sum prefix, Sum whole) {
        if (stores) own[bin] = prefix;
        if (stores && rest != nullptr) rest[bin] = whole - prefix;
        if (copy != nullptr) copy[side * kSlotCodes + bin] = prefix;
        if (copy != nullptr && rest != nullptr)
          copy[(1 - side) * kSlotCodes + bin] = whole - prefix;
      };
      if (copy != nullptr) {
        ScanSlot(own, rest, layout.bins, copy + side * kSlotCodes, use);
      } else {
        ScanBins<kScanLoadsInFlight>(own, rest, layout.bins, use);
      }
    }
    SyncWave();  // Lanes read each other's prefix sums.
  }

  SAPWOOD_DEVICE void Serve(std::uint32_t index, std::uint32_t task, std::uint32_t tasks) const {
    int const last_side = pass.Sides() - 1;
    int const first = pass.FirstNode(index);
    int const tree = g.nodes[first].tree;
    Job job{{g.Histogram(pass.HistogramOf(g, index, 0), 0),
             g.Histogram(pass.HistogramOf(g, index, last_side), 0)},
            g.nodes[first].derived ? 0 : -1};
    if (g.nodes[first + last_side].derived) job.derived = 1;
    Judge const judges[2] = {{g, first}, {g, first + last_side}};
    std::uint64_t best[2] = {};
    for (auto f = static_cast<int>(task); f < g.bins.features; f += static_cast<int>(tasks)) {
      if (!InTree(g, tree, f)) continue;
      FeatureLayout const layout = g.bins.feature_layout[f];
      bool const numeric = layout.categorical_index < 0;
      Sum* copy = kCopies && numeric && layout.bins <= kSlotCodes
                      ? SharedMemory<Sum>() + WaveIndex() * 2 * kSlotCodes
                      : nullptr;
      Scan(job, layout, copy);
      if (!numeric) continue;
      SAPWOOD_UNROLL
      for (int side = 0; side < 2; ++side) {
        if (side > last_side || !MaySplit(g, pass.depth, first + side, f)) continue;
        Sum const* prefix =
            copy != nullptr ? copy + side * kSlotCodes : job.histograms[side] + layout.first_bin;
        best[side] =
            FeatureSplits<Judge>{judges[side], prefix, g.bins.total_bins, layout.bins}.Score(
                g, f, best[side], (2 * index + side) * tasks + task);
      }
      SyncWave();  // The copy has been read.
    }
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      if (Lane() == 0 && best[side] != 0) AtomicMax(&g.nodes[first + side].best, best[side]);
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const jobs = pass.Count(g);
    std::uint32_t const tasks = TasksPerJob(g, jobs, g.bins.features);
    for (auto item = static_cast<std::uint32_t>(BlockIndex() * WaveCount() + WaveIndex());
         item < jobs * tasks; item += BlockCount() * WaveCount()) {
      Serve(item / tasks, item % tasks, tasks);
    }
  }
};

/// A wave owns some features of one small node, and adds each one's histogram in shared memory from
/// the node's rows. Features that the node did not sample are never read.
struct ScoreSmall {
  static constexpr int kThreads = kScoreThreads;
  static constexpr int kBlocksPerProcessor = 5;
  GrowView g;
  Pass pass;

  SAPWOOD_DEVICE void AddRows(Node const& node, FeatureLayout const& layout, Scale const& scale,
                              Sum* histogram) const {
    constexpr int kLoadsInFlight = 4;
    int const column = g.tree_states[node.tree].column;
    std::uint32_t const byte = ByteOfSlot(layout.first_slot, g.bins.masked);
    // A node's other features are read next, from the same rows.
    BinsView rows = g.bins;
    rows.lookup = rows.dense;
    rows.lookup_row_stride = rows.row_bytes;
    rows.lookup_byte_stride = 1;
    for (std::uint32_t first = Lane(); first < node.rows; first += kLoadsInFlight * WaveSize()) {
      int bins[kLoadsInFlight];
      Gradient values[kLoadsInFlight];
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        std::int64_t const i = Min(first + k * WaveSize(), node.rows - 1);
        std::uint32_t const row = g.list[node.list_origin + i * node.list_step];
        bins[k] = rows.SlotBin(row, byte, layout.bins);
        values[k] = g.gradients.At(row, column);
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (first + k * WaveSize() >= node.rows || bins[k] == kMissingBin) continue;
        Sum const value = ToFixed(values[k], scale);
        SharedAdd(&histogram[bins[k]].grad, value.grad);
        SharedAdd(&histogram[bins[k]].hess, value.hess);
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    Sum* histogram = SharedMemory<Sum>() + WaveIndex() * kSlotCodes;
    std::uint32_t const jobs = pass.Count(g);
    std::uint32_t const tasks = TasksPerJob(g, jobs, g.bins.features);
    for (auto item = static_cast<std::uint32_t>(BlockIndex() * WaveCount() + WaveIndex());
         item < 2 * jobs * tasks; item += BlockCount() * WaveCount()) {
      int const id = pass.FirstNode(item / tasks / 2) + static_cast<int>(item / tasks % 2);
      Node const& node = g.nodes[id];
      ScalarJudge const judge{g, id};
      double const hess = ToStats(judge.Total(0), judge.ScaleOf(0)).hess;
      if (node.rows < 2 || hess < 2.0 * g.rules.min_child_weight) continue;
      std::uint64_t best = 0;
      for (auto f = static_cast<int>(item % tasks); f < g.bins.features;
           f += static_cast<int>(tasks)) {
        if (!MaySplit(g, pass.depth, id, f)) continue;
        FeatureLayout const layout = g.bins.feature_layout[f];
        for (std::uint32_t bin = Lane(); bin < layout.bins; bin += WaveSize()) histogram[bin] = {};
        SyncWave();  // The histogram is clear.
        AddRows(node, layout, judge.ScaleOf(0), histogram);
        SyncWave();  // It is complete.
        ScanSlot(histogram, nullptr, layout.bins, histogram,
                 [&](std::uint32_t bin, Sum prefix, Sum /*whole*/) { histogram[bin] = prefix; });
        SyncWave();  // Lanes read each other's prefix sums.
        best = FeatureSplits<ScalarJudge>{judge, histogram, 0, layout.bins}.Score(g, f, best, item);
        SyncWave();  // It has been read.
      }
      if (Lane() == 0 && best != 0) AtomicMax(&g.nodes[id].best, best);
    }
  }
};

std::size_t BytesOfOneSlotPerWave() {
  return sizeof(Sum) * kSlotCodes * (kScoreThreads / runtime::CurrentLimits().wave_size);
}

/// One wave for each item that the pass can have, up to a few times what is resident.
std::int64_t ScoreBlocks(GrowView const& g, Pass const& pass, int items_per_task) {
  std::int64_t const items =
      Min<std::int64_t>(std::int64_t{pass.max_jobs} * g.bins.features, g.scoring_tasks) *
      items_per_task;
  return DivideUp(items, kScoreThreads / runtime::CurrentLimits().wave_size);
}

}  // namespace

std::uint32_t ScoringTasks(runtime::Limits const& limits, int targets, int set_words) {
  // A numeric and a categorical candidate for each of two siblings.
  std::size_t const per_task = 4 * (sizeof(Sum) * targets + sizeof(float) * set_words);
  return std::clamp<std::size_t>(kCandidateBytes / per_task, 1,
                                 kScoringTasksPerProcessor * limits.processors);
}

void ScoreHistograms(GrowView const& g, Pass const& pass) {
  if (g.rules.vector_leaves) {
    Launch(ScoreStored<VectorJudge>{g, pass}, ScoreBlocks(g, pass, 1));
  } else {
    Launch(ScoreStored<ScalarJudge>{g, pass}, ScoreBlocks(g, pass, 1), 2 * BytesOfOneSlotPerWave());
  }
}

void ScoreRows(GrowView const& g, Pass const& pass) {
  Launch(ScoreSmall{g, pass}, ScoreBlocks(g, pass, 2), BytesOfOneSlotPerWave());
}

}  // namespace sapwood
