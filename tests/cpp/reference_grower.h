// Grows one tree the slow way: a leaf at a time from a queue, in double precision, by XGBoost's
// rules. Of equal gains, compared as floats, the first in scan order wins.
#pragma once

#include <functional>
#include <vector>

#include "binned_table.h"
#include "sapwood/trainer.h"

namespace sapwood::test {

struct ReferenceNode {
  int left{-1};
  int feature{0};
  float threshold{0};
  bool default_left{false};
  std::vector<int> right_categories;
  double gain{0};
  double cover{0};
  std::vector<double> weights;
  std::vector<double> values;  ///< In leaves only.
  std::vector<int> rows;       ///< Sampled or not.
};

/// By row and target.
using GradientRows = std::vector<std::vector<Gradient>>;

struct ReferenceTask {
  BinnedTable const& table;
  GrowParams const& params;
  GradientRows gradients;       ///< Zero in rows that were not sampled.
  GradientRows leaf_gradients;  ///< Empty unless separate.
  double learning_rate;
  /// Stands in for column sampling, if set.
  std::function<bool(int node, int feature)> sampled;
};

/// Numbered as in `GrownTree`.
std::vector<ReferenceNode> GrowReference(ReferenceTask const& task);

}  // namespace sapwood::test
