// Scoring numeric splits. A wave takes one feature of a node at a time, and a lane one bin.
#include "grow/filter.h"
#include "grow/fixed_point.cuh"
#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/reduce.cuh"

namespace sapwood {
namespace {

constexpr int kScoreThreads = 128;

/// Replaces `built` by its inclusive prefix sums, and subtracts those from `rest` if there is one.
/// The wave must sync before lanes read each other's results.
SAPWOOD_DEVICE void ScanBins(Sum* built, Sum* rest, std::uint32_t bins) {
  constexpr int kLoadsInFlight = 4;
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
      if (bin >= bins) continue;
      built[bin] = prefix;
      if (rest != nullptr) rest[bin] = whole[k] - prefix;
    }
  }
}

/// Scores one feature of one node from its prefix sums, which are `stride` apart from target to
/// target. If it beats `best`, which is the wave's for the node so far, stores it as `candidate`.
///
/// XGBoost scans bins upwards with missing values on the right, then, if there are any, downwards
/// with them on the left, and keeps the first best. `order` is the place in that sequence.
template <typename Judge>
SAPWOOD_DEVICE std::uint64_t ScoreFeature(GrowView const& g, Judge const& judge, int feature,
                                          Sum const* prefix, std::int64_t stride,
                                          std::uint32_t bins, std::uint64_t best,
                                          std::int64_t candidate) {
  auto const below = [&](int t, std::uint32_t bin) {
    return bin == 0 ? Sum{} : prefix[t * stride + bin - 1];
  };
  auto const missing = [&](int t) { return judge.Total(t) - below(t, bins); };
  bool any_missing = false;
  for (int t = 0; t < judge.Targets(); ++t) any_missing = any_missing || !missing(t).IsZero();
  auto const left = [&](int t, std::uint32_t order) {
    return order < bins ? below(t, order + 1) : below(t, 2 * bins - 1 - order) + missing(t);
  };
  int const direction = Direction(g.rules, feature);
  std::uint32_t const orders = any_missing ? 2 * bins : bins;
  std::uint64_t key = 0;
  for (std::uint32_t order = Lane(); order < orders; order += WaveSize()) {
    key =
        Max(key, CandidateKey(judge.Gain([&](int t) { return left(t, order); }, direction), order));
  }
  key = WaveReduce(key, Larger{});
  std::uint64_t const found = CandidateKey(GainOf(key), feature);
  if (found <= best) return best;
  std::uint32_t const order = OrderOf(key);
  for (int t = Lane(); t < judge.Targets(); t += WaveSize()) {
    g.candidate_lefts[candidate * judge.Targets() + t] = left(t, order);
  }
  if (Lane() == 0) {
    g.candidates[candidate] = {
        static_cast<std::int32_t>(order < bins ? order + 1 : 2 * bins - 1 - order), order >= bins};
  }
  return found;
}

/// A wave owns some features of one job.
template <typename Judge>
struct ScoreSlots {
  static constexpr int kThreads = kScoreThreads;
  static constexpr int kBlocksPerProcessor = 5;
  GrowView g;
  Pass pass;

  SAPWOOD_DEVICE void ScanJob(std::uint32_t job, std::uint32_t worker,
                              std::uint32_t workers) const {
    int const first = pass.FirstNode(job);
    int const tree = g.nodes[first].tree;
    int const sides = pass.Sides();
    int const built = g.nodes[first].derived ? 1 : 0;
    bool const subtracts = sides == 2 && g.nodes[first + 1 - built].derived;
    Sum* own = g.Histogram(pass.Slot(g, job, built), 0);
    Sum* other = sides == 2 ? g.Histogram(pass.Slot(g, job, 1 - built), 0) : nullptr;
    for (auto f = static_cast<int>(worker); f < g.bins.features; f += static_cast<int>(workers)) {
      if (!InTree(g, tree, f)) continue;
      FeatureLayout const layout = g.bins.feature_layout[f];
      for (int t = 0; t < g.targets; ++t) {
        std::int64_t const at = std::int64_t{t} * g.bins.total_bins + layout.first_bin;
        ScanBins(own + at, subtracts ? other + at : nullptr, layout.bins);
        if (sides == 2 && !subtracts) ScanBins(other + at, nullptr, layout.bins);
      }
    }
    SyncWave();  // Lanes read each other's prefix sums.
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const jobs = pass.Count(g);
    std::uint32_t const workers = WorkersPerJob(g, jobs, g.bins.features);
    for (auto item = static_cast<std::uint32_t>(BlockIndex() * WaveCount() + WaveIndex());
         item < jobs * workers; item += BlockCount() * WaveCount()) {
      std::uint32_t const job = item / workers;
      std::uint32_t const worker = item % workers;
      ScanJob(job, worker, workers);
      for (int side = 0; side < pass.Sides(); ++side) {
        int const node = pass.FirstNode(job) + side;
        Judge const judge{g, node};
        Sum const* prefix = g.Histogram(pass.Slot(g, job, side), 0);
        std::uint64_t best = 0;
        for (auto f = static_cast<int>(worker); f < g.bins.features;
             f += static_cast<int>(workers)) {
          FeatureLayout const layout = g.bins.feature_layout[f];
          if (layout.categorical_index >= 0 || !MaySplit(g, pass.depth, node, f)) continue;
          best = ScoreFeature(g, judge, f, prefix + layout.first_bin, g.bins.total_bins,
                              layout.bins, best, (2 * job + side) * workers + worker);
        }
        if (Lane() == 0 && best != 0) AtomicMax(&g.nodes[node].best, best);
      }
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
    std::uint32_t const workers = WorkersPerJob(g, jobs, g.bins.features);
    for (auto item = static_cast<std::uint32_t>(BlockIndex() * WaveCount() + WaveIndex());
         item < 2 * jobs * workers; item += BlockCount() * WaveCount()) {
      int const id = pass.FirstNode(item / workers / 2) + static_cast<int>(item / workers % 2);
      Node const& node = g.nodes[id];
      ScalarJudge const judge{g, id};
      double const hess = ToStats(judge.Total(0), judge.ScaleOf(0)).hess;
      if (node.rows < 2 || hess < 2.0 * g.rules.min_child_weight) continue;
      std::uint64_t best = 0;
      for (auto f = static_cast<int>(item % workers); f < g.bins.features;
           f += static_cast<int>(workers)) {
        if (!MaySplit(g, pass.depth, id, f)) continue;
        FeatureLayout const layout = g.bins.feature_layout[f];
        for (std::uint32_t bin = Lane(); bin < layout.bins; bin += WaveSize()) histogram[bin] = {};
        SyncWave();  // The histogram is clear.
        AddRows(node, layout, judge.ScaleOf(0), histogram);
        SyncWave();  // It is complete.
        ScanBins(histogram, nullptr, layout.bins);
        SyncWave();  // Lanes read each other's prefix sums.
        best = ScoreFeature(g, judge, f, histogram, 0, layout.bins, best, item);
        SyncWave();  // It has been read.
      }
      if (Lane() == 0 && best != 0) AtomicMax(&g.nodes[id].best, best);
    }
  }
};

/// One wave for each item that the pass can have, up to a few times what is resident.
std::int64_t ScoreBlocks(GrowView const& g, Pass const& pass, int items_per_worker) {
  std::int64_t const items =
      Min<std::int64_t>(std::int64_t{pass.max_jobs} * g.bins.features, g.workers) *
      items_per_worker;
  return DivideUp(items, kScoreThreads / runtime::CurrentLimits().wave_size);
}

}  // namespace

void ScoreHistograms(GrowView const& g, Pass const& pass) {
  if (g.rules.vector_leaves) {
    Launch(ScoreSlots<VectorJudge>{g, pass}, ScoreBlocks(g, pass, 1));
  } else {
    Launch(ScoreSlots<ScalarJudge>{g, pass}, ScoreBlocks(g, pass, 1));
  }
}

void ScoreRows(GrowView const& g, Pass const& pass) {
  Launch(ScoreSmall{g, pass}, ScoreBlocks(g, pass, 2),
         sizeof(Sum) * kSlotCodes * (kScoreThreads / runtime::CurrentLimits().wave_size));
}

}  // namespace sapwood
