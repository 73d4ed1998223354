// The order of the stages in a round.
#include "grow/trainer.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "grow/plan.h"
#include "grow/stages.h"
#include "grow/workspace.h"
#include "runtime/context.h"
#include "runtime/parallel.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// A second copy costs more than this many bytes of records that turn out to be unused.
constexpr std::size_t kBlindCopyBytes = std::size_t{128} << 10;

/// Brings one kind of gradients to the device, and finds their scales.
class GradientFeed {
 public:
  explicit GradientFeed(int columns)
      : columns_{columns}, counts_(std::size_t{kExponentCounts} * columns), scales_(columns) {
    counts_.Zero();
  }

  Gradient const* Fetch(Gradient const* values, std::int64_t rows, Round const& round) {
    if (round.gradient_memory == Memory::kDevice) return values;
    copy_.Reserve(rows * columns_);
    runtime::Upload(copy_.data(), values, copy_.bytes(), round.threads);
    return copy_.data();
  }

  Gradients Prepare(GrowView const& g, Gradient const* values) {
    if (g.sample.probabilities != nullptr) {
      copy_.Reserve(g.bins.rows * columns_);
      Reweigh(g, values, columns_, copy_.data());
      values = copy_.data();
    }
    ChooseScales(g, values, columns_, counts_.data(), scales_.data());
    return {values, scales_.data(), columns_};
  }

 private:
  int columns_;
  Buffer<Gradient> copy_;
  Buffer<std::uint32_t> counts_;
  Buffer<Scale> scales_;
};

class DeviceTrainer : public Trainer {
 public:
  DeviceTrainer(std::shared_ptr<PackedMatrix const> matrix, GrowParams params)
      : matrix_{std::move(matrix)},
        params_{std::move(params)},
        plan_{*matrix_, params_},
        work_{*matrix_, params_, plan_},
        g_{work_.view},
        split_feed_{params_.gradient_columns},
        leaf_feed_{params_.separate_leaf_gradients ? params_.outputs : 0},
        trees_(plan_.trees_in_flight) {
    int kept = g_.bins.features;
    auto const keep = [&kept](float share) {
      if (share < 1) kept = std::max(1, static_cast<int>(share * static_cast<float>(kept)));
      return kept;
    };
    tree_columns_ = keep(params_.colsample_bytree);
    level_columns_ = keep(params_.colsample_bylevel);
    node_columns_ = keep(params_.colsample_bynode);

    g_.gradients.columns = params_.gradient_columns;
    g_.sample = {params_.subsample, nullptr, params_.vector_leaves ? 1 : params_.gradient_columns};
    if (params_.gradient_based && params_.subsample < 1) {
      size_counts_ = Buffer<std::uint32_t>(std::size_t{kMagnitudeCounts} * g_.sample.columns);
      size_counts_.Zero();
      thresholds_ = Buffer<float>(g_.sample.columns);
      probabilities_ = Buffer<float>(plan_.rows * g_.sample.columns);
      g_.sample.probabilities = probabilities_.data();
    }
  }

  void Grow(Round const& round) override {
    runtime::DeviceScope const scope{matrix_->Device()};
    Harvest harvest{};
    harvest.learning_rate = round.learning_rate;
    TakeGradients(round, &harvest);
    float* margins = round.margins.data;
    if (margins != nullptr && round.margins.memory == Memory::kHost) {
      margins_.Reserve(plan_.rows * params_.outputs);
      runtime::Upload(margins_.data(), margins, margins_.bytes(), round.threads);
      margins = margins_.data();
    }
    for (int first = 0; first < plan_.total_trees; first += plan_.trees_in_flight) {
      g_.trees = std::min(plan_.trees_in_flight, plan_.total_trees - first);
      PlantRoots(g_, {round.seed, first, params_.parallel_trees, work_.Jobs(0, kKeptJob)});
      harvest.depth = plan_.bounded ? GrowBounded() : GrowWatched();
      harvest.routed = plan_.bounded ? plan_.max_depth > 1 : routed_;
      work_.leaf_sums.Zero();
      harvest.leaf_sums = work_.leaf_sums.data();
      WriteReport(g_, harvest, work_.report, work_.NodeCapacity());
      Report const report = FetchReport(round.threads);
      // The device updates the margins while the host builds the trees.
      if (margins != nullptr) AddLeaves(g_, harvest, work_.report, margins, params_.outputs);
      constexpr std::int64_t kNodesPerTask = 512;
      runtime::ParallelFor(g_.trees, kNodesPerTask * g_.trees / report.Head()->nodes, round.threads,
                           [&](std::int64_t begin, std::int64_t end) {
                             for (auto tree = static_cast<int>(begin); tree < end; ++tree) {
                               ReadTree(report, tree, matrix_->HostCuts(), params_.best_first,
                                        &trees_[tree]);
                               round.receive(first + tree, trees_[tree]);
                             }
                           });
    }
    runtime::Wait();
    if (margins != round.margins.data) {
      runtime::Download(round.margins.data, margins, margins_.bytes(), round.threads);
    }
  }

 private:
  void TakeGradients(Round const& round, Harvest* harvest) {
    Gradient const* values = split_feed_.Fetch(round.gradients, plan_.rows, round);
    if (g_.sample.probabilities != nullptr) {
      ChooseProbabilities(g_,
                          {values, size_counts_.data(), thresholds_.data(), probabilities_.data()});
    }
    Gradient const* const before = g_.gradients.values;
    g_.gradients = split_feed_.Prepare(g_, values);
    if (g_.gradients.values != before) {  // A graph holds their address.
      graph_.reset();
      steady_batches_ = 0;
    }
    if (params_.separate_leaf_gradients) {
      harvest->leaf_gradients =
          leaf_feed_.Prepare(g_, leaf_feed_.Fetch(round.leaf_gradients, plan_.rows, round));
    }
  }

  void Start() {
    SumRoots(g_);
    if (g_.filter.by_tree != nullptr) {
      SampleColumns(g_, ColumnStage::kTree, 0, tree_columns_, work_.feature_weights.data(), 0);
    }
  }

  /// These two return the depth of the last level.
  int GrowBounded() {
    auto const queue_levels = [this] {
      Start();
      for (int depth = 0; depth < plan_.max_depth; ++depth) {
        auto const nodes = static_cast<std::uint32_t>(g_.trees * plan_.NodesAt(depth));
        std::uint32_t const jobs = depth == 0 ? nodes : DivideUp(nodes, 2);
        bool const any_small = depth > 0 && plan_.SmallRows(depth - 1) > 0;
        GrowLevel(depth,
                  {0, 0, nodes, {std::min(jobs, plan_.kept_slots), 0, any_small ? jobs : 0}});
      }
    };
    // Recording costs several rounds' launches, so wait until the work looks likely to repeat.
    constexpr int kBatchesBeforeGraph = 2;
    if (g_.trees != plan_.trees_in_flight || steady_batches_++ < kBatchesBeforeGraph) {
      queue_levels();
    } else {
      if (!graph_) graph_.emplace(queue_levels);
      graph_->Launch();
    }
    return plan_.max_depth;
  }

  int GrowWatched() {
    Start();
    routed_ = false;
    for (int depth = 0;; ++depth) {
      Level level{};
      runtime::Copy(&level, &g_.control->levels[depth & 1], sizeof level);
      runtime::Wait();
      if (level.jobs[kKeptJob] + level.jobs[kTransientJob] + level.jobs[kSmallJob] == 0)
        return depth;
      work_.Reserve(level.first_node + std::int64_t{3} * level.nodes, level.nodes);
      GrowLevel(depth, level);
      routed_ = depth > 0;
    }
  }

  /// `most` bounds the level's counts.
  void GrowLevel(int depth, Level const& most) {
    if (depth > 0) RouteRows(g_, depth, most.nodes);
    float const* weights = work_.feature_weights.data();
    if (g_.filter.by_level != nullptr) {
      SampleColumns(g_, ColumnStage::kLevel, depth, level_columns_, weights, 0);
    }
    if (g_.filter.by_node != nullptr) {
      SampleColumns(g_, ColumnStage::kNode, depth, node_columns_, weights, most.nodes);
    }
    bool const limited = plan_.max_splits >= 0;
    Advance advance{true,
                    !limited,
                    limited,
                    plan_.SmallRows(depth),
                    plan_.scratch_slots > 0 ? kTransientJob : kSmallJob,
                    {}};
    for (int kind = 0; kind < kJobKinds; ++kind)
      advance.next_jobs[kind] = work_.Jobs(depth + 1, kind);
    auto const pass = [&](JobKind kind, std::uint32_t begin, std::uint32_t jobs) {
      return Pass{depth,
                  kind,
                  begin,
                  begin + jobs,
                  jobs,
                  work_.Jobs(depth, kind),
                  depth + 1 == plan_.max_depth};
    };

    Score(pass(kKeptJob, 0, most.jobs[kKeptJob]), advance);
    std::uint32_t const at_once = plan_.scratch_slots / 2;
    for (std::uint32_t begin = 0; begin < most.jobs[kTransientJob]; begin += at_once) {
      Score(pass(kTransientJob, begin, std::min(at_once, most.jobs[kTransientJob] - begin)),
            advance);
    }
    if (most.jobs[kSmallJob] > 0) Score(pass(kSmallJob, 0, most.jobs[kSmallJob]), advance);
    if (!limited) return;

    AdmitSplits(g_, depth, work_.admission);
    advance.choose = false;
    advance.expand = true;
    for (JobKind const kind : {kKeptJob, kTransientJob, kSmallJob}) {
      AdvanceNodes(g_, pass(kind, 0, most.jobs[kind]), advance);
    }
  }

  void Score(Pass const& pass, Advance const& advance) {
    if (pass.kind == kSmallJob) {
      ScoreRows(g_, pass);
    } else {
      PreparePass(g_, pass);
      BuildHistograms(g_, matrix_->Entries());
      ScoreHistograms(g_, pass);
      if (g_.categorical_count > 0) ScoreCategories(g_, pass, work_.category_scratch);
    }
    AdvanceNodes(g_, pass, advance);
  }

  Report FetchReport(int threads) {
    Report report = work_.report;
    std::size_t const first = std::min(report.Bytes(work_.NodeCapacity()), kBlindCopyBytes);
    host_report_.resize(std::max(host_report_.size(), first));
    runtime::Copy(host_report_.data(), work_.report.memory, first);
    runtime::Wait();
    report.memory = host_report_.data();
    if (report.Head()->bad_gradients != 0) throw Unsupported{"some gradients are NaN or infinite"};
    std::size_t const bytes = report.Bytes(report.Head()->nodes);
    if (bytes > first) {
      host_report_.resize(std::max(host_report_.size(), bytes));
      report.memory = host_report_.data();
      runtime::Download(report.memory + first, work_.report.memory + first, bytes - first, threads);
    }
    return report;
  }

  std::shared_ptr<PackedMatrix const> matrix_;
  GrowParams params_;
  GrowPlan plan_;
  Workspace work_;
  GrowView& g_;
  GradientFeed split_feed_;
  GradientFeed leaf_feed_;
  Buffer<std::uint32_t> size_counts_;
  Buffer<float> thresholds_;
  Buffer<float> probabilities_;
  Buffer<float> margins_;
  /// Kept between rounds, because fresh pages cost more than filling them.
  std::vector<std::byte> host_report_;
  std::vector<GrownTree> trees_;
  int tree_columns_;
  int level_columns_;
  int node_columns_;
  bool routed_{false};
  int steady_batches_{0};
  std::optional<runtime::Graph> graph_;
};

}  // namespace

std::unique_ptr<Trainer> MakeDeviceTrainer(std::shared_ptr<PackedMatrix const> matrix,
                                           GrowParams const& params) {
  return std::make_unique<DeviceTrainer>(std::move(matrix), params);
}

}  // namespace sapwood
