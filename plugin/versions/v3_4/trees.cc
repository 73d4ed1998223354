#include "plugin/model/trees.h"

namespace sapwood::plugin {

void SplitVectorLeaf(GrownTree const& grown, int id, float learning_rate,
                     xgboost::Context const* cpu, xgboost::RegTree* out) {
  GrownNode const& node = grown.nodes[id];
  GrownNode const& left = grown.nodes[node.left];
  GrownNode const& right = grown.nodes[node.left + 1];
  xgboost::tree::ExpandBatch batch{learning_rate};
  batch.Push(id, node.feature, node.threshold, node.default_left, ToSpan(node.split_weights),
             ToSpan(left.leaf_weights), ToSpan(right.leaf_weights), node.gain, left.cover,
             right.cover, ToSpan(node.categories));
  out->Expand(cpu, batch);
}

}  // namespace sapwood::plugin
