#include "reference_shap.h"

#include <cstdint>

namespace sapwood::test {
namespace {

/// The chance that, in a random order of `players`, a given one comes just after a given set.
double ChanceAfter(int set_size, int players) {
  double chance = 1.0 / players;
  for (int k = 1; k <= set_size; ++k) chance *= static_cast<double>(k) / (players - k);
  return chance;
}

/// One output of one tree, as a game among the features that it uses.
class TreeGame {
 public:
  TreeGame(TestForest const& forest, int tree, int output)
      : forest_{forest}, tree_{tree}, output_{output}, player_of_(forest.features, -1) {
    for (TreeNode const& node : forest.trees[tree].nodes) {
      if (node.left < 0 || player_of_[node.feature] >= 0) continue;
      player_of_[node.feature] = static_cast<int>(features_.size());
      features_.push_back(static_cast<int>(node.feature));
    }
  }

  void Add(float const* row, double* values, double* interactions) const {
    auto const players = static_cast<int>(features_.size());
    int const side = forest_.features + 1;
    std::vector<double> worth(std::size_t{1} << players);
    for (unsigned set = 0; set < worth.size(); ++set) worth[set] = Worth(0, row, set);
    values[side - 1] += worth[0];
    interactions[side * side - 1] += worth[0];
    for (unsigned set = 0; set < worth.size(); ++set) {
      int const size = __builtin_popcount(set);
      double const alone = size < players ? ChanceAfter(size, players) : 0;
      double const paired = size < players - 1 ? ChanceAfter(size, players - 1) / 2 : 0;
      for (int i = 0; i < players; ++i) {
        unsigned const with_i = set | 1U << i;
        if (with_i == set) continue;
        double const gain = worth[with_i] - worth[set];
        double* line = interactions + std::int64_t{features_[i]} * side;
        values[features_[i]] += alone * gain;
        line[features_[i]] += alone * gain;
        for (int j = 0; j < players; ++j) {
          if ((with_i >> j & 1) != 0) continue;
          double const joint = paired * (worth[with_i | 1U << j] - worth[set | 1U << j] - gain);
          line[features_[j]] += joint;
          line[features_[i]] -= joint;
        }
      }
    }
  }

 private:
  [[nodiscard]] double Worth(int id, float const* row, unsigned set) const {
    Tree const& tree = forest_.trees[tree_];
    TreeNode const& node = tree.nodes[id];
    if (node.left < 0) return forest_.LeafValue(tree_, id, output_);
    if ((set >> player_of_[node.feature] & 1) != 0) return Worth(ChildFor(tree, id, row), row, set);
    double worth = 0;
    for (int const child : {node.left, node.right}) {
      double const share = node.cover > 0 ? 1.0 * tree.nodes[child].cover / node.cover : 0.5;
      worth += share * Worth(child, row, set);
    }
    return worth;
  }

  TestForest const& forest_;
  int tree_;
  int output_;
  std::vector<int> player_of_;
  std::vector<int> features_;
};

}  // namespace

ReferenceShap BruteForce(TestForest const& forest, TestRows const& rows, TreeRange range) {
  std::int64_t const side = forest.features + 1;
  std::int64_t const lines = std::int64_t{rows.rows} * forest.outputs;
  ReferenceShap out{std::vector<double>(lines * side), std::vector<double>(lines * side * side)};
  for (int tree = range.begin; tree < range.end; ++tree) {
    for (int output = 0; output < forest.outputs; ++output) {
      if (forest.trees[tree].leaf_vectors.empty() && forest.trees[tree].output != output) continue;
      TreeGame const game{forest, tree, output};
      for (int row = 0; row < rows.rows; ++row) {
        std::int64_t const line = std::int64_t{row} * forest.outputs + output;
        game.Add(rows[row], &out.values[line * side], &out.interactions[line * side * side]);
      }
    }
  }
  return out;
}

}  // namespace sapwood::test
