#include "reference_grower.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

namespace sapwood::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Total {
  double grad{0};
  double hess{0};
};
using Totals = std::vector<Total>;

Totals SumRows(GradientRows const& gradients, std::vector<int> const& rows) {
  Totals totals(gradients[0].size());
  for (int const row : rows) {
    for (std::size_t t = 0; t < totals.size(); ++t) {
      totals[t].grad += gradients[row][t].grad;
      totals[t].hess += gradients[row][t].hess;
    }
  }
  return totals;
}

struct Split {
  int feature{-1};
  std::vector<bool> right;  ///< By bin.
  bool default_left{false};
  double gain{0};
  std::array<std::vector<double>, 2> weights{};
};

struct Leaf {
  int id;
  int depth;
  std::set<int> path;
  std::vector<double> lower;
  std::vector<double> upper;
  Split best{};
};

class Grower {
 public:
  explicit Grower(ReferenceTask const& task)
      : task_{task},
        table_{task.table},
        p_{task.params},
        targets_{static_cast<int>(task.gradients[0].size())} {}

  std::vector<ReferenceNode> Run() {
    std::vector<int> rows(table_.rows);
    std::iota(rows.begin(), rows.end(), 0);
    AddLeaf({0, 0, {}, std::vector(targets_, -kInfinity), std::vector(targets_, kInfinity)}, rows,
            Weights(SumRows(task_.gradients, rows)));
    for (int leaves = 1; !queue_.empty() && leaves != p_.max_leaves; ++leaves) {
      auto const next = std::max_element(queue_.begin(), queue_.end(), [&](auto& a, auto& b) {
        return p_.best_first && a.best.gain < b.best.gain;
      });
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the vector is about to grow.
      Leaf const leaf = *next;
      queue_.erase(next);
      Expand(leaf);
    }
    for (ReferenceNode& node : nodes_) {
      if (node.left >= 0) continue;
      node.values = task_.leaf_gradients.empty()
                        ? node.weights
                        : Weights(SumRows(task_.leaf_gradients, node.rows));
      for (double& value : node.values) value *= task_.learning_rate;
    }
    return nodes_;
  }

 private:
  [[nodiscard]] double Weight(Total s, double leaves = 1) const {
    if (s.hess <= 0) return 0;
    double const size =
        std::max(0.0, std::abs(s.grad) - leaves * p_.reg_alpha) / (s.hess + leaves * p_.reg_lambda);
    double const limit = p_.max_delta_step > 0 ? p_.max_delta_step : kInfinity;
    return std::copysign(std::min(size, limit), -s.grad);
  }

  [[nodiscard]] std::vector<double> Weights(Totals const& totals) const {
    std::vector<double> weights;
    for (Total const total : totals) weights.push_back(Weight(total));
    return weights;
  }

  [[nodiscard]] double SortingWeight(Total s) const {
    return p_.conventions.categories_by_ratio && s.hess > 0 ? -s.grad / s.hess : Weight(s);
  }

  [[nodiscard]] double Gain(Total s, double w) const {
    return -(2 * s.grad * w + (s.hess + p_.reg_lambda) * w * w + 2 * p_.reg_alpha * std::abs(w));
  }

  [[nodiscard]] int Direction(int f) const { return p_.monotone.empty() ? 0 : p_.monotone[f]; }

  [[nodiscard]] bool MayUse(Leaf const& leaf, int f) const {
    if (task_.sampled && !task_.sampled(leaf.id, f)) return false;
    if (!p_.constrain_interactions || leaf.path.empty() || leaf.path.count(f) != 0) return true;
    std::set<int> wanted = leaf.path;
    wanted.insert(f);
    return std::any_of(p_.interaction_sets.begin(), p_.interaction_sets.end(), [&](auto& listed) {
      std::set<int> const set(listed.begin(), listed.end());
      return std::includes(set.begin(), set.end(), wanted.begin(), wanted.end());
    });
  }

  /// `sums` holds each bin's totals, then those of the missing values.
  void Try(Split split, std::vector<Totals> const& sums, Leaf* leaf) const {
    Totals sides[2] = {Totals(targets_), Totals(targets_)};
    for (std::size_t b = 0; b < sums.size(); ++b) {
      bool const right = b < split.right.size() ? split.right[b] : !split.default_left;
      Total* side = sides[right ? 1 : 0].data();
      for (Total const total : sums[b]) {
        side->grad += total.grad;
        side++->hess += total.hess;
      }
    }
    double hess[2] = {};
    for (int t = 0; t < targets_; ++t) {
      auto const bound = [&](double w) { return std::clamp(w, leaf->lower[t], leaf->upper[t]); };
      Total const l = sides[0][t];
      Total const r = sides[1][t];
      Total const both{l.grad + r.grad, l.hess + r.hess};
      double left = bound(Weight(l));
      double right = bound(Weight(r));
      if (Direction(split.feature) * (right - left) < 0) {
        if (!p_.vector_leaves) return;
        left = right = bound(Weight(both, 2));
      }
      bool const scalar_bounded = !p_.monotone.empty() && !p_.vector_leaves;
      if (p_.conventions.distinct_weights && scalar_bounded && left == right) return;
      split.gain += Gain(l, left) + Gain(r, right) - Gain(both, nodes_[leaf->id].weights[t]);
      split.weights[0].push_back(left);
      split.weights[1].push_back(right);
      hess[0] += l.hess;
      hess[1] += r.hess;
    }
    double const lighter = std::min(hess[0], hess[1]) / targets_;
    if (lighter <= 0 || lighter < p_.min_child_weight) return;
    if (static_cast<float>(split.gain) > static_cast<float>(leaf->best.gain)) leaf->best = split;
  }

  void TryThresholds(int f, std::vector<Totals> const& sums, Leaf* leaf) const {
    int const bins = table_.Bins(f);
    auto const from = [&](int first, bool default_left) {
      std::vector<bool> right(first, false);
      right.resize(bins, true);
      Try({f, right, default_left}, sums, leaf);
    };
    for (int first = 1; first <= bins; ++first) from(first, false);
    for (int first = bins - 1; first >= 0; --first) from(first, true);
  }

  void TryCategories(int f, std::vector<Totals> const& sums, Leaf* leaf) const {
    int const bins = table_.Bins(f);
    std::vector<int> order(bins);
    std::iota(order.begin(), order.end(), 0);
    auto const send_right = [&](int begin, int end, bool default_left) {
      std::vector<bool> right(bins);
      for (int i = begin; i < end; ++i) right[order[i]] = true;
      Try({f, right, default_left}, sums, leaf);
    };
    if (static_cast<std::uint32_t>(bins) < p_.max_cat_to_onehot) {
      for (int c = 0; c < bins; ++c) {
        send_right(c, c + 1, true);
        send_right(c, c + 1, false);
      }
      return;
    }
    Totals const own = SumRows(task_.gradients, nodes_[leaf->id].rows);
    std::vector<double> scores(bins);
    for (int c = 0; c < bins; ++c) {
      for (int t = 0; t < targets_; ++t) {
        scores[c] += SortingWeight(sums[c][t]) * (p_.vector_leaves ? SortingWeight(own[t]) : 1);
      }
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return scores[a] < scores[b]; });
    int const most = std::min(p_.max_cat_threshold, bins);
    for (int count = 1; count < most; ++count) send_right(0, count, true);
    for (int count = 1; count < most; ++count) send_right(0, bins - count, false);
  }

  void AddLeaf(Leaf leaf, std::vector<int> const& rows, std::vector<double> const& weights) {
    ReferenceNode& node = nodes_.emplace_back();
    node.rows = rows;
    node.weights = weights;
    Totals const totals = SumRows(task_.gradients, rows);
    double own_gain = 0;
    for (int t = 0; t < targets_; ++t) {
      node.cover += totals[t].hess;
      own_gain += Gain(totals[t], weights[t]);
    }
    if (p_.max_depth > 0 && leaf.depth == p_.max_depth) return;
    for (int f = 0; f < table_.Features(); ++f) {
      if (!MayUse(leaf, f)) continue;
      std::vector<std::vector<int>> members(table_.Bins(f) + 1);
      for (int const row : rows) {
        int const bin = table_.bin[row][f];
        members[bin == kMissingBin ? table_.Bins(f) : bin].push_back(row);
      }
      std::vector<Totals> sums;
      sums.reserve(members.size());
      for (auto const& in_bin : members) sums.push_back(SumRows(task_.gradients, in_bin));
      if (table_.cuts.categorical[f] != 0) {
        TryCategories(f, sums, &leaf);
      } else {
        TryThresholds(f, sums, &leaf);
      }
    }
    double const least =
        std::max<double>(p_.conventions.least_gain,
                         std::abs(own_gain) * targets_ * p_.conventions.least_relative_gain);
    if (leaf.best.gain > least && leaf.best.gain >= p_.min_split_loss) queue_.push_back(leaf);
  }

  void Expand(Leaf const& leaf) {
    Split const& split = leaf.best;
    int const f = split.feature;
    ReferenceNode& node = nodes_[leaf.id];
    node.left = static_cast<int>(nodes_.size());
    node.feature = f;
    node.default_left = split.default_left;
    node.gain = split.gain;
    bool const categorical = table_.cuts.categorical[f] != 0;
    if (!categorical) node.threshold = -std::numeric_limits<float>::infinity();
    for (int b = 0; b < table_.Bins(f); ++b) {
      if (categorical && split.right[b]) node.right_categories.push_back(b);
      if (!categorical && !split.right[b]) {
        node.threshold = table_.cuts.values[table_.cuts.offsets[f] + b];
      }
    }
    std::vector<int> rows[2];
    for (int const row : node.rows) {
      int const bin = table_.bin[row][f];
      rows[(bin == kMissingBin ? !split.default_left : split.right[bin]) ? 1 : 0].push_back(row);
    }
    for (int side = 0; side < 2; ++side) {
      Leaf child{static_cast<int>(nodes_.size()), leaf.depth + 1, leaf.path, leaf.lower,
                 leaf.upper};
      child.path.insert(f);
      for (int t = 0; t < targets_ && Direction(f) != 0; ++t) {
        bool const is_lower_side = (Direction(f) > 0) == (side == 0);
        (is_lower_side ? child.upper : child.lower)[t] =
            (split.weights[0][t] + split.weights[1][t]) / 2;
      }
      AddLeaf(child, rows[side], split.weights[side]);
    }
  }

  ReferenceTask const& task_;
  BinnedTable const& table_;
  GrowParams const& p_;
  int targets_;
  std::vector<ReferenceNode> nodes_;
  std::vector<Leaf> queue_;  ///< In order of birth.
};

}  // namespace

std::vector<ReferenceNode> GrowReference(ReferenceTask const& task) { return Grower{task}.Run(); }

}  // namespace sapwood::test
