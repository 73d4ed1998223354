// The order of the stages in a level.
#include "grow/levels.h"

#include <algorithm>

namespace sapwood {

LevelGrower::LevelGrower(Context const& context, GrowParams const& params)
    : context_{context}, g_{context.work.view} {
  roots_from_histogram_ = context.peers == nullptr && g_.filter.by_tree == nullptr &&
                          context.matrix.Entries() == g_.bins.rows * g_.bins.features;
  int kept = g_.bins.features;
  auto const keep = [&kept](float share) {
    if (share < 1) kept = std::max(1, static_cast<int>(share * static_cast<float>(kept)));
    return kept;
  };
  tree_columns_ = keep(params.colsample_bytree);
  level_columns_ = keep(params.colsample_bylevel);
  node_columns_ = keep(params.colsample_bynode);
}

void LevelGrower::Sweep(int threads, std::function<void(GrowView const&)> const& use) const {
  context_.matrix.ForEachPart(threads, [&](BinsView const& part) {
    GrowView g = g_;
    g.bins = part;
    use(g);
  });
}

void LevelGrower::Grow(Planting const& planting, int threads, Harvest* harvest) {
  GrowPlan const& plan = context_.plan;
  threads_ = threads;
  PlantRoots(g_, planting);
  if (!plan.bounded) return GrowWatched(harvest);
  harvest->depth = plan.max_depth;
  harvest->routed = plan.max_depth > 1;
  if (g_.gradients.values != graph_gradients_) {  // A graph holds their address.
    graph_gradients_ = g_.gradients.values;
    graph_.reset();
    steady_batches_ = 0;
  }
  // Recording costs several rounds' launches, so wait until the work looks likely to repeat.
  constexpr int kBatchesBeforeGraph = 2;
  if (g_.trees != plan.trees_in_flight || steady_batches_++ < kBatchesBeforeGraph) {
    return QueueAllLevels();
  }
  if (!graph_) graph_.emplace([this] { QueueAllLevels(); });
  graph_->Launch();
}

void LevelGrower::Start() {
  if (!roots_from_histogram_) SumRoots(g_);
  if (g_.filter.by_tree != nullptr) {
    SampleColumns(g_, MaskOf::kTree, 0, tree_columns_, context_.work.feature_weights.data(), 0);
  }
}

void LevelGrower::QueueAllLevels() {
  GrowPlan const& plan = context_.plan;
  Start();
  for (int depth = 0; depth < plan.max_depth; ++depth) {
    auto const nodes = static_cast<std::uint32_t>(g_.trees * plan.NodesAt(depth));
    std::uint32_t const jobs = depth == 0 ? nodes : DivideUp(nodes, 2);
    bool const any_small = depth > 0 && plan.SmallRows(depth - 1) > 0;
    GrowLevel(depth,
              {0, 0, nodes, {std::min(jobs, plan.kept_histograms), 0, any_small ? jobs : 0}});
  }
}

void LevelGrower::GrowWatched(Harvest* harvest) {
  Start();
  harvest->routed = false;
  for (int& depth = harvest->depth = 0;; ++depth) {
    Level level{};
    runtime::Copy(&level, &g_.control->levels[depth & 1], sizeof level);
    runtime::Wait();
    if (level.jobs[kKeptJob] + level.jobs[kTransientJob] + level.jobs[kSmallJob] == 0) return;
    std::int64_t const nodes = level.first_node + std::int64_t{3} * level.nodes;
    if (!context_.work.HasRoom(nodes, level.nodes)) {
      Together(context_.peers, [&] { context_.work.Reserve(nodes, level.nodes); });
    }
    GrowLevel(depth, level);
    harvest->routed = depth > 0;
  }
}

void LevelGrower::SampleLevelColumns(int depth, Level const& most) {
  float const* weights = context_.work.feature_weights.data();
  if (g_.filter.by_level != nullptr) {
    SampleColumns(g_, MaskOf::kLevel, depth, level_columns_, weights, 0);
  }
  if (g_.filter.by_node != nullptr) {
    SampleColumns(g_, MaskOf::kNode, depth, node_columns_, weights, most.nodes);
  }
}

void LevelGrower::GrowLevel(int depth, Level const& most) {
  GrowPlan const& plan = context_.plan;
  SampleLevelColumns(depth, most);
  bool const limited = plan.max_splits >= 0;
  Advance advance{true,
                  !limited,
                  limited,
                  context_.peers != nullptr,
                  plan.SmallRows(depth),
                  plan.scratch_histograms > 0 ? kTransientJob : kSmallJob,
                  {}};
  for (int kind = 0; kind < kJobKinds; ++kind) {
    advance.next_jobs[kind] = context_.work.Jobs(depth + 1, kind);
  }
  auto const pass = [&](JobKind kind, std::uint32_t begin, std::uint32_t jobs) {
    return Pass{depth,
                kind,
                begin,
                begin + jobs,
                jobs,
                context_.work.Jobs(depth, kind),
                depth + 1 == plan.max_depth};
  };

  Score(pass(kKeptJob, 0, most.jobs[kKeptJob]), most, advance);
  std::uint32_t const at_once = plan.scratch_histograms / 2;
  for (std::uint32_t begin = 0; begin < most.jobs[kTransientJob]; begin += at_once) {
    Score(pass(kTransientJob, begin, std::min(at_once, most.jobs[kTransientJob] - begin)), most,
          advance);
  }
  if (most.jobs[kSmallJob] > 0) Score(pass(kSmallJob, 0, most.jobs[kSmallJob]), most, advance);
  if (!limited) return;

  AdmitSplits(g_, depth, context_.work.admission);
  advance.choose = false;
  advance.expand = true;
  for (JobKind const kind : {kKeptJob, kTransientJob, kSmallJob}) {
    AdvanceNodes(g_, pass(kind, 0, most.jobs[kind]), advance);
  }
}

void LevelGrower::Score(Pass const& pass, Level const& most, Advance const& advance) {
  if (pass.kind == kSmallJob) {
    ScoreRows(g_, pass);
  } else {
    Sweep(threads_, [&](GrowView const& g) {
      // The pass of kept jobs comes first, even if it has none, and moves the rows for all.
      if (pass.kind == kKeptJob && pass.depth == 0) ListRoots(g);
      if (pass.kind == kKeptJob && pass.depth > 0) RouteRows(g, pass.depth, most.nodes);
      PreparePass(g, pass);
      BuildHistograms(g, pass, context_.matrix.Entries());
    });
    context_.exchange.AddHistograms(g_, pass, threads_);
    if (pass.depth == 0) WeighRoots(g_, roots_from_histogram_);
    ScoreHistograms(g_, pass);
    if (g_.categorical_count > 0) ScoreCategories(g_, pass, context_.work.category_scratch);
  }
  AdvanceNodes(g_, pass, advance);
}

}  // namespace sapwood
