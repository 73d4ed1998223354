#include "plugin/model/trees.h"

namespace sapwood::plugin {

void SplitVectorLeaf(GrownTree const& grown, int id, float /*learning_rate*/,
                     xgboost::Context const* cpu, xgboost::RegTree* out) {
  GrownNode const& node = grown.nodes[id];
  GrownNode const& left = grown.nodes[node.left];
  GrownNode const& right = grown.nodes[node.left + 1];
  out->Expand(cpu,
              xgboost::tree::ExpandBatch{
                  {{id, node.feature, node.threshold, node.default_left, ToSpan(node.categories)},
                   {ToSpan(node.split_weights), left.cover + right.cover},
                   {ToSpan(left.leaf_weights), left.cover},
                   {ToSpan(right.leaf_weights), right.cover},
                   node.gain}});
}

void SetVectorLeaves(std::vector<int> const& leaves, Span<float const> values,
                     xgboost::RegTree* out) {
  out->FinalizeLeaves({leaves.data(), leaves.size()}, ToSpan(values), 1);
}

}  // namespace sapwood::plugin
