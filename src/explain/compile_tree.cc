#include "explain/compile_tree.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "explain/quadrature.h"
#include "runtime/parallel.h"
#include "sapwood/error.h"
#include "sapwood/prefetch.h"

namespace sapwood {
namespace {

constexpr int kPointChoices[] = {2, 3, 4, 6, 8};
constexpr int kMaxPoints = 8;

/// Shares that miss 1 by more than rounding take the steps that allow for it.
constexpr float kShareTolerance = 3e-7F;
constexpr int kTooTall = 1 << 20;
constexpr int kNoLevel = std::numeric_limits<std::uint16_t>::max();

/// XGBoost's rule, which keeps an empty child reachable.
float Share(float cover, float parent) {
  return parent > 0 ? std::max(cover / parent, 1e-12F) : 0.5F;
}

/// Serves one tree after another, so that its arrays stay in the cache.
class Compiler {
 public:
  Compiler(int outputs, int columns, bool pairs, std::atomic<std::uint32_t*>* free_steps)
      : outputs_{outputs}, pairs_{pairs}, free_steps_{free_steps}, known_(columns) {}

  /// `out` comes with room for exactly the tree's splits and expected values.
  void Run(FlatTree const& tree, float weight, CompiledTree* out) {
    tree_ = &tree;
    weight_ = weight;
    out_ = std::move(*out);
    expected_.assign(out_.expected_values.size(), 0);
    if (out_.splits.empty()) {
      AddLeaf(0, 1);
    } else {
      Plan(AddSplits());
    }
    std::copy(expected_.begin(), expected_.end(), out_.expected_values.begin());
    *out = std::move(out_);
  }

 private:
  /// What the splits on one column, down to some point of a path, ask of a row.
  struct Known {
    float lower{-Infinity()};
    float upper{NaN()};
    float cover{1};
    int split{-1};  // The last of them, which the rest describe.
    std::uint16_t level{kNoLevel};
    std::uint8_t side{0};
    bool missing_alive{true};
    std::uint32_t kind{0};  // `ShapTest::kCategorical`, or 0.
  };
  struct Visit {
    std::uint32_t node;
    int level;
    int features;  // Distinct ones above it.
    double reach;  // The chance of getting here, by cover.
    Known edge;    // Of its parent's column.
  };
  struct Undo {
    int column;
    Known before;
  };
  struct Shape {
    int parent;
    int right;  // -1 for a leaf.
    int height;
  };
  struct PendingStep {
    int split;
    ShapStep step;
  };

  /// For paths of at most this many distinct features.
  void Plan(int features) {
    bool const vector = tree_->HasVectorLeaves();
    int const needed = PointsFor(features, static_cast<std::int64_t>(out_.splits.size()) + 1);
    out_.walks = DivideUp(needed, vector ? kVectorPoints : kMaxPoints);
    out_.points = vector ? kVectorPoints
                         : *std::lower_bound(std::begin(kPointChoices), std::end(kPointChoices),
                                             DivideUp(needed, out_.walks));
    AddSteps(RegisterHeight(out_.points, vector, pairs_));
    if (pairs_) ChoosePairForm(vector);
  }

  /// A walk may take more points than it needs, for the slots that come with them.
  void ChoosePairForm(bool vector) {
    out_.form = ShapForm::kPairs;
    if (vector || out_.walks > 1) return;
    int const affordable = std::max(out_.points, kLeastUnheldPoints);
    for (int const points : kPointChoices) {
      if (points < out_.points || HeldStackLevels(points) < out_.stack_levels) continue;
      if (points > affordable) break;
      out_.points = points;
      out_.form = ShapForm::kHeldPairs;
      return;
    }
    out_.points = affordable;
  }

  /// Returns what a split holds for this leaf.
  float AddLeaf(std::uint32_t id, double reach) {
    FlatNode const& node = tree_->nodes[id];
    if (tree_->HasVectorLeaves()) return AddVectorLeaf(node, reach);
    expected_[0] += reach * node.value * weight_;
    return node.value * weight_;
  }

  [[gnu::noinline]] float AddVectorLeaf(FlatNode const& node, double reach) {
    auto const start = static_cast<std::uint32_t>(out_.leaf_vectors.size());
    out_.leaf_vectors.resize(start + RoundUp(outputs_, kOutputsPerWalk));
    for (int k = 0; k < outputs_; ++k) {
      float const value = tree_->leaf_vectors[node.Offset() + k];
      expected_[k] += reach * value * weight_;
      out_.leaf_vectors[start + k] = value * weight_;
    }
    return BitCast<float>(start);
  }

  void BoundCategories(FlatNode const& node, Known const& earlier, ShapTest* test) {
    ShapTest const before = earlier.split < 0 ? ShapTest{} : out_.splits[earlier.split].test;
    auto const before_words = BitCast<std::uint32_t>(before.lower);
    auto const before_start = BitCast<std::uint32_t>(before.threshold);
    bool const other_alive =
        earlier.split < 0 || (before.Is(ShapTest::kOtherAlive) && earlier.side == 0);
    std::uint32_t const words = std::max({node.extra, before_words, 1U});
    auto const start = static_cast<std::uint32_t>(out_.sets.size());
    out_.sets.resize(start + 2 * words);
    std::uint32_t* sets = out_.sets.data();
    for (std::uint32_t k = 0; k < words; ++k) {
      sets[start + k] = other_alive ? ~0U : 0;
      if (k >= before_words) continue;
      std::uint32_t const right = sets[before_start + before_words + k];
      sets[start + k] = sets[before_start + k] & (earlier.side == 0 ? ~right : right);
    }
    std::copy_n(tree_->categories.begin() + node.Offset(), node.extra, sets + start + words);
    test->lower = BitCast<float>(words);
    test->threshold = BitCast<float>(start);
    test->column_and_flags |= other_alive ? ShapTest::kOtherAlive : 0;
  }

  /// Whether a column repeats is hard to predict, so nothing here branches on it.
  void Describe(std::uint32_t id, int level, Known const& known, ShapSplit* split) {
    FlatNode const& node = tree_->nodes[id];
    float const cover = tree_->covers[id];
    float const left = tree_->covers[node.left];
    float const right = tree_->covers[node.left + 1];
    if (!(cover >= 0 && left >= 0 && right >= 0)) {
      throw InvalidInput{"SHAP values are undefined for a tree with a negative cover."};
    }
    std::uint32_t const kind = node.Categorical() ? ShapTest::kCategorical : 0;
    if (known.kind != kind && known.split >= 0) {
      throw Unsupported{"a tree treats one feature as both numeric and categorical"};
    }
    split->test = {known.lower, IsNaN(node.value) ? -Infinity() : node.value, known.upper,
                   node.Column() | kind | ShapTest::kMissingLeft * node.DefaultLeft() |
                       ShapTest::kMissingAlive * known.missing_alive};
    float const share = Share(left, cover);
    float const pull = static_cast<float>(node.DefaultLeft()) - share;
    split->weights = {share, static_cast<float>(known.missing_alive) * pull, {}};
    auto const own_level = static_cast<std::uint16_t>(level);
    split->context = {Share(right, cover), known.cover, own_level, Min(known.level, own_level)};
    if (kind != 0) BoundCategories(node, known, &split->test);
  }

  static Known Below(ShapSplit const& split, int index, std::uint8_t side) {
    constexpr std::uint32_t kMissing = ShapTest::kMissingAlive | ShapTest::kMissingLeft;
    ShapTest const& test = split.test;
    return {side == 1 ? Max(test.lower, test.threshold) : test.lower,
            side == 0 ? Min(test.threshold, test.upper) : test.upper,
            split.context.cover * (side == 0 ? split.weights.share : split.context.right_share),
            index,
            split.context.level,
            side,
            (test.column_and_flags & kMissing) == (side == 0 ? kMissing : ShapTest::kMissingAlive),
            test.column_and_flags & ShapTest::kCategorical};
  }

  /// In pre-order. Returns the most distinct features on a path.
  int AddSplits() {
    shape_.resize(out_.splits.size());
    path_.resize(tree_->depth);
    visits_.resize(tree_->depth + 1);
    visits_[0] = {0, 0, 0, 1, {}};
    int most_features = 0;
    int levels = 0;  // Those of `path_` that `known_` holds.
    for (int index = 0, waiting = 1; waiting > 0; ++index) {
      Visit const at = visits_[--waiting];
      for (; levels > at.level; --levels)
        known_[path_[levels - 1].column] = path_[levels - 1].before;
      levels = at.level;
      if (levels > 0) known_[path_[levels - 1].column] = at.edge;
      FlatNode const& node = tree_->nodes[at.node];
      Known const& known = known_[node.Column()];
      path_[levels] = {node.Column(), known};
      int const features = at.features + (known.split < 0 ? 1 : 0);
      most_features = Max(most_features, features);

      ShapSplit& split = out_.splits[index];
      Describe(at.node, at.level, known, &split);
      float const excess = std::abs(split.weights.share + split.context.right_share - 1);
      shape_[index] = {at.edge.split, -1, excess <= kShareTolerance ? 1 : kTooTall};
      if (at.edge.side == 1) shape_[at.edge.split].right = index;
      double const cover = tree_->covers[at.node];
      double const per_cover = cover == 0 ? 0 : at.reach / cover;
      for (std::uint8_t const side : {1, 0}) {
        std::uint32_t const child = node.left + side;
        double const reach = cover == 0 ? at.reach / 2 : per_cover * tree_->covers[child];
        if (tree_->nodes[child].left != 0) {
          visits_[waiting++] = {child, at.level + 1, features, reach, Below(split, index, side)};
          continue;
        }
        split.weights.values[side] = AddLeaf(child, reach);
        split.test.column_and_flags |= ShapTest::kLeftIsLeaf << side;
      }
    }
    for (; levels > 0; --levels) known_[path_[levels - 1].column] = path_[levels - 1].before;
    for (std::size_t i = shape_.size() - 1; i > 0; --i) {
      int& height = shape_[shape_[i].parent].height;
      height = Max(height, shape_[i].height + 1);
    }
    return most_features;
  }

  void AddSteps(int register_height) {
    steps_.clear();
    pending_.assign(1, {0, kEnter});
    while (!pending_.empty()) {
      auto [index, step] = pending_.back();
      pending_.pop_back();
      if (index < 0) continue;
      if (step == kEnter && shape_[index].height <= register_height) step = kSubtree;
      steps_.push_back(static_cast<std::uint32_t>(index) << 2 | step);
      if (step != kEnter) continue;
      ShapSplit const& split = out_.splits[index];
      out_.stack_levels = std::max(out_.stack_levels, split.context.level + 1);
      pending_.push_back({index, kLeave});
      pending_.push_back({shape_[index].right, kEnter});
      pending_.push_back({index, kCross});
      pending_.push_back({split.test.Is(ShapTest::kLeftIsLeaf) ? -1 : index + 1, kEnter});
    }
    auto const count = static_cast<std::ptrdiff_t>(steps_.size());
    out_.steps = {free_steps_->fetch_add(count), steps_.size()};
    std::copy(steps_.begin(), steps_.end(), out_.steps.begin());
  }

  int outputs_;
  bool pairs_;
  std::atomic<std::uint32_t*>* free_steps_;
  std::vector<Known> known_;  // By column, for the current path.
  std::vector<Undo> path_;
  std::vector<Visit> visits_;
  std::vector<Shape> shape_;
  std::vector<PendingStep> pending_;
  std::vector<std::uint32_t> steps_;
  std::vector<double> expected_;

  FlatTree const* tree_{nullptr};
  float weight_{1};
  CompiledTree out_;
};

std::size_t SplitsOf(FlatTree const& tree) { return tree.nodes.size() / 2; }

}  // namespace

std::size_t CountSplits(Forest const& forest, TreeRange const& range) {
  std::size_t splits = 0;
  for (int i = range.begin; i < range.end; ++i) splits += SplitsOf(forest.Trees()[i]);
  return splits;
}

CompiledForest CompileTrees(Forest const& forest, TreeRange const& range, bool pairs, int threads,
                            ShapSplit* splits) {
  if (forest.Columns() >= (pairs ? 1 << 15 : 1 << ShapTest::kColumnBits)) {
    throw Unsupported{"the model uses too many features to explain on the device"};
  }
  auto const width = [&](int i) -> std::size_t {
    return forest.Trees()[i].HasVectorLeaves() ? forest.Outputs() : 1;
  };
  CompiledForest out;
  std::size_t values = 0;
  for (int i = range.begin; i < range.end; ++i) values += width(i);
  out.expected_values.resize(values);
  out.trees.resize(range.end - range.begin);
  std::size_t split = 0;
  std::size_t value = 0;
  for (int i = range.begin; i < range.end; ++i) {
    FlatTree const& tree = forest.Trees()[i];
    if (tree.depth > kNoLevel) throw Unsupported{"a tree is more than 65,535 levels deep"};
    out.trees[i - range.begin].splits = {splits + split, SplitsOf(tree)};
    out.trees[i - range.begin].expected_values = {&out.expected_values[value], width(i)};
    split += SplitsOf(tree);
    value += width(i);
  }
  // NOLINTNEXTLINE(modernize-make-unique): it would fill, and most of this stays untouched.
  out.steps.reset(new std::uint32_t[kMostStepsPerSplit * split]);
  std::atomic<std::uint32_t*> free_steps{out.steps.get()};
  auto const compile = [&](std::int64_t begin, std::int64_t end) {
    Compiler compiler{forest.Outputs(), forest.Columns(), pairs, &free_steps};
    for (std::int64_t i = begin; i < end; ++i) {
      auto const index = static_cast<int>(range.begin + i);
      FlatTree const& tree = forest.Trees()[index];
      // It is walked out of order, and is likely to be in the cache of the core that flattened it.
      Prefetch(tree.nodes.data(), tree.nodes.size());
      Prefetch(tree.covers.data(), tree.covers.size());
      compiler.Run(tree, WeightOf(range, index), &out.trees[i]);
    }
  };
  runtime::ParallelFor(range.end - range.begin, 1, threads, compile, runtime::kManyRanges);
  out.step_count = free_steps.load() - out.steps.get();
  return out;
}

}  // namespace sapwood
