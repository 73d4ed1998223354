#pragma once

#include <vector>

#include "plugin/model/trees.h"

namespace sapwood::plugin {

/// Calls `expand` with the arguments that follow a split's condition in `RegTree::ExpandNode`.
template <typename Expand>
void WithVectorSplit(GrownTree const& grown, int id, float learning_rate, Expand expand) {
  GrownNode const& node = grown.nodes[id];
  auto const scaled = [&](int child) {
    std::vector<float> weights;
    for (float const weight : grown.nodes[child].leaf_weights)
      weights.push_back(weight * learning_rate);
    return weights;
  };
  auto const view = [](auto const& values) {
    return xgboost::linalg::MakeVec(values.data(), values.size());
  };
  auto const left = static_cast<float>(grown.nodes[node.left].cover);
  auto const right = static_cast<float>(grown.nodes[node.left + 1].cover);
  expand(node.default_left, view(node.split_weights), view(scaled(node.left)),
         view(scaled(node.left + 1)), node.gain, left + right, left, right);
}

}  // namespace sapwood::plugin
