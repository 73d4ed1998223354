#include "explain/compile_tree.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "explain/quadrature.h"
#include "runtime/parallel.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

constexpr int kPointChoices[] = {2, 3, 4, 6, 8};
constexpr int kMaxPoints = 8;

/// Shares that miss 1 by more than rounding take the steps that allow for it.
constexpr float kShareTolerance = 3e-7F;
constexpr int kTooTall = 1 << 20;

/// XGBoost's rule, which keeps an empty child reachable.
float Share(float cover, float parent) {
  return parent > 0 ? std::max(cover / parent, 1e-12F) : 0.5F;
}

class Compiler {
 public:
  Compiler(FlatTree const& tree, float weight, int outputs, int columns)
      : tree_{tree},
        weight_{weight},
        width_{tree.HasVectorLeaves() ? outputs : 1},
        latest_(columns, Edge{-1, 0}) {}

  CompiledTree Run(bool pairs) {
    out_.expected_values.resize(width_);
    out_.splits.reserve(tree_.nodes.size() / 2);
    shape_.reserve(tree_.nodes.size() / 2);
    if (tree_.nodes[0].left == 0) {
      AddLeaf(0, 1);
      return std::move(out_);
    }
    AddSplits();
    bool const vector = tree_.HasVectorLeaves();
    int const needed = PointsFor(most_features_, static_cast<std::int64_t>(out_.splits.size()) + 1);
    out_.walks = DivideUp(needed, vector ? kVectorPoints : kMaxPoints);
    out_.points = vector ? kVectorPoints
                         : *std::lower_bound(std::begin(kPointChoices), std::end(kPointChoices),
                                             DivideUp(needed, out_.walks));
    AddSteps(RegisterHeight(out_.points, vector, pairs));
    if (pairs) ChoosePairForm(vector);
    return std::move(out_);
  }

 private:
  struct Edge {
    int split;
    int side;
  };
  struct Shape {
    int children[2];  // Splits; -1 for a leaf.
    int height;
  };
  struct Frame {
    std::uint32_t node;
    int split;
    int side;  // The next child to visit.
    int features;
    double reach;  // The chance of getting here, by cover.
    Edge earlier;
  };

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
    FlatNode const& node = tree_.nodes[id];
    if (!tree_.HasVectorLeaves()) {
      out_.expected_values[0] += reach * node.value * weight_;
      return node.value * weight_;
    }
    auto const start = static_cast<std::uint32_t>(out_.leaf_vectors.size());
    out_.leaf_vectors.resize(start + RoundUp(width_, kOutputsPerWalk));
    for (int k = 0; k < width_; ++k) {
      float const value = tree_.leaf_vectors[node.Offset() + k];
      out_.expected_values[k] += reach * value * weight_;
      out_.leaf_vectors[start + k] = value * weight_;
    }
    return BitCast<float>(start);
  }

  void BoundCategories(FlatNode const& node, Edge earlier, ShapTest* test) {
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
    std::copy_n(tree_.categories.begin() + node.Offset(), node.extra, sets + start + words);
    test->lower = BitCast<float>(words);
    test->threshold = BitCast<float>(start);
    test->column_and_flags |= ShapTest::kCategorical | (other_alive ? ShapTest::kOtherAlive : 0);
  }

  void BoundNumbers(FlatNode const& node, Edge earlier, ShapTest* test) const {
    test->lower = -Infinity();
    test->upper = NaN();
    test->threshold = IsNaN(node.value) ? -Infinity() : node.value;
    if (earlier.split < 0) return;
    ShapTest const& before = out_.splits[earlier.split].test;
    test->lower = earlier.side == 1 ? std::max(before.lower, before.threshold) : before.lower;
    test->upper = earlier.side == 0 ? std::fmin(before.upper, before.threshold) : before.upper;
  }

  Frame Open(std::uint32_t id, int level, int features, double reach) {
    FlatNode const& node = tree_.nodes[id];
    float const cover = tree_.covers[id];
    if (!(cover >= 0 && tree_.covers[node.left] >= 0 && tree_.covers[node.left + 1] >= 0)) {
      throw InvalidInput{"SHAP values are undefined for a tree with a negative cover."};
    }
    Edge const earlier = latest_[node.Column()];
    ShapSplit split{};
    split.test.column_and_flags = node.Column() | (node.DefaultLeft() ? ShapTest::kMissingLeft : 0);
    split.weights.share = Share(tree_.covers[node.left], cover);
    auto const own_level = static_cast<std::uint16_t>(level);
    split.context = {Share(tree_.covers[node.left + 1], cover), 1, own_level, own_level, 0};
    bool missing_alive = true;
    if (earlier.split >= 0) {
      ShapSplit const& before = out_.splits[earlier.split];
      if (before.test.Is(ShapTest::kCategorical) != node.Categorical()) {
        throw Unsupported{"a tree treats one feature as both numeric and categorical"};
      }
      missing_alive = before.test.Is(ShapTest::kMissingAlive) &&
                      before.test.Is(ShapTest::kMissingLeft) == (earlier.side == 0);
      split.context.cover = before.context.cover *
                            (earlier.side == 0 ? before.weights.share : before.context.right_share);
      split.context.shadows = before.context.level;
    }
    if (missing_alive) {
      split.test.column_and_flags |= ShapTest::kMissingAlive;
      split.weights.missing_pull = (node.DefaultLeft() ? 1.0F : 0.0F) - split.weights.share;
    }
    if (node.Categorical()) {
      BoundCategories(node, earlier, &split.test);
    } else {
      BoundNumbers(node, earlier, &split.test);
    }
    bool const sums =
        std::abs(split.weights.share + split.context.right_share - 1) <= kShareTolerance;
    out_.splits.push_back(split);
    shape_.push_back({{-1, -1}, sums ? 1 : kTooTall});
    features += earlier.split < 0 ? 1 : 0;
    most_features_ = std::max(most_features_, features);
    return {id, static_cast<int>(out_.splits.size()) - 1, 0, features, reach, earlier};
  }

  void AddSplits() {
    std::vector<Frame> path{Open(0, 0, 0, 1)};
    while (!path.empty()) {
      Frame const frame = path.back();
      FlatNode const& node = tree_.nodes[frame.node];
      if (frame.side == 2) {
        latest_[node.Column()] = frame.earlier;
        path.pop_back();
        if (path.empty()) break;
        int& height = shape_[path.back().split].height;
        height = std::max(height, shape_[frame.split].height + 1);
        continue;
      }
      ++path.back().side;
      std::uint32_t const child = node.left + frame.side;
      double const cover = tree_.covers[frame.node];
      double const reach = frame.reach * (cover == 0 ? 0.5 : tree_.covers[child] / cover);
      if (tree_.nodes[child].left == 0) {
        ShapSplit& split = out_.splits[frame.split];
        split.weights.values[frame.side] = AddLeaf(child, reach);
        split.test.column_and_flags |= ShapTest::kLeftIsLeaf << frame.side;
        continue;
      }
      latest_[node.Column()] = {frame.split, frame.side};
      path.push_back(Open(child, static_cast<int>(path.size()), frame.features, reach));
      shape_[frame.split].children[frame.side] = path.back().split;
    }
  }

  void AddSteps(int register_height) {
    struct Pending {
      int split;
      ShapStep step;
    };
    std::vector<Pending> pending{{0, kEnter}};
    while (!pending.empty()) {
      auto [split, step] = pending.back();
      pending.pop_back();
      if (split < 0) continue;
      Shape const& shape = shape_[split];
      if (step == kEnter && shape.height <= register_height) step = kSubtree;
      out_.steps.push_back(static_cast<std::uint32_t>(split) << 2 | step);
      if (step != kEnter) continue;
      out_.stack_levels = std::max(out_.stack_levels, out_.splits[split].context.level + 1);
      pending.insert(pending.end(), {{split, kLeave},
                                     {shape.children[1], kEnter},
                                     {split, kCross},
                                     {shape.children[0], kEnter}});
    }
  }

  FlatTree const& tree_;
  float weight_;
  int width_;
  std::vector<Edge> latest_;  // By column: the last split on it on the current path.
  std::vector<Shape> shape_;
  int most_features_{0};
  CompiledTree out_;
};

}  // namespace

std::vector<CompiledTree> CompileTrees(Forest const& forest, TreeRange const& range, bool pairs,
                                       int threads) {
  if (forest.Columns() >= (pairs ? 1 << 15 : 1 << ShapTest::kColumnBits)) {
    throw Unsupported{"the model uses too many features to explain on the device"};
  }
  std::vector<CompiledTree> trees(range.end - range.begin);
  runtime::ParallelFor(
      range.end - range.begin, 1, threads, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          auto const index = static_cast<int>(range.begin + i);
          FlatTree const& tree = forest.Trees()[index];
          if (tree.depth > std::numeric_limits<std::uint16_t>::max()) {
            throw Unsupported{"a tree is more than 65,535 levels deep"};
          }
          trees[i] =
              Compiler{tree, WeightOf(range, index), forest.Outputs(), forest.Columns()}.Run(pairs);
        }
      });
  return trees;
}

}  // namespace sapwood
