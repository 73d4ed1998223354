#include "plugin/internals/tree_fields.h"

#include "plugin/internals/private_member.h"
#include "plugin/internals/version.h"
#include "tree/io_utils.h"

namespace sapwood::plugin {

using xgboost::HostDeviceVector;
using xgboost::RegTree;
SAPWOOD_EXPOSE(TreeShape, RegTree, xgboost::TreeParam, param_);
SAPWOOD_EXPOSE(TreeNodes, RegTree, HostDeviceVector<RegTree::Node>, nodes_);
SAPWOOD_EXPOSE(TreeStats, RegTree, HostDeviceVector<xgboost::RTreeNodeStat>, stats_);
SAPWOOD_EXPOSE(TreeSplitTypes, RegTree, HostDeviceVector<xgboost::FeatureType>, split_types_);
SAPWOOD_EXPOSE(TreeCategories, RegTree, HostDeviceVector<std::uint32_t>, split_categories_);
SAPWOOD_EXPOSE(TreeSegments, RegTree, HostDeviceVector<RegTree::CategoricalSplitMatrix::Segment>,
               split_categories_segments_);

void WriteScalarTree(GrownTree const& grown, RegTree* out) {
  std::size_t const size = grown.nodes.size();
  auto const sized = [size](auto& member) -> auto& {
    member.HostVector().resize(size);
    return member.HostVector();
  };
  auto& nodes = sized(out->*MemberOf(TreeNodes{}));
  auto& stats = sized(out->*MemberOf(TreeStats{}));
  auto& types = sized(out->*MemberOf(TreeSplitTypes{}));
  auto& segments = sized(out->*MemberOf(TreeSegments{}));
  auto& categories = (out->*MemberOf(TreeCategories{})).HostVector();
  (out->*MemberOf(TreeShape{})).num_nodes = static_cast<int>(size);
  for (std::size_t id = 0; id < size; ++id) {
    GrownNode const& node = grown.nodes[id];
    nodes[id].SetLeaf(node.values[0]);
    stats[id] = {0, static_cast<float>(node.cover),
                 id == 0 || !kStoresScaledWeights ? node.leaf_weights[0] : node.values[0]};
  }
  for (int const id : grown.split_order) {
    GrownNode const& node = grown.nodes[id];
    bool const categorical = !node.categories.empty();
    nodes[id].SetLeftChild(node.left);
    nodes[id].SetRightChild(node.left + 1);
    nodes[id].SetSplit(node.feature, categorical ? xgboost::DftBadValue() : node.threshold,
                       node.default_left);
    nodes[node.left].SetParent(id, true);
    nodes[node.left + 1].SetParent(id, false);
    stats[id] = {node.gain, static_cast<float>(node.cover), node.split_weights[0]};
    if (!categorical) continue;
    types[id] = xgboost::FeatureType::kCategorical;
    segments[id] = {categories.size(), node.categories.size()};
    categories.insert(categories.end(), node.categories.begin(), node.categories.end());
  }
}

}  // namespace sapwood::plugin
