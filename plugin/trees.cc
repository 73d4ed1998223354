#include "trees.h"

#include <vector>

#include "private_member.h"
#include "sapwood/prefetch.h"
#include "tree/io_utils.h"
#include "tree/tree_view.h"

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

namespace {

template <typename T>
xgboost::common::Span<T const> ToSpan(Span<T const> span) {
  return {span.data(), span.size()};
}

template <typename View>
Tree ReadNodes(View const& view) {
  Tree tree;
  auto const& cats = view.GetCategoriesMatrix();
  tree.categories.assign(cats.categories.data(), cats.categories.data() + cats.categories.size());
  tree.nodes.reserve(view.Size());
  for (int id = 0; id < view.Size(); ++id) {
    TreeNode& node = tree.nodes.emplace_back();
    node.value = view.SplitCond(id);
    node.cover = view.SumHess(id);
    if (view.IsLeaf(id)) continue;
    // A negative child is not a leaf's mark here, so it must not pass for one.
    node.left = view.LeftChild(id) < 0 ? view.Size() : view.LeftChild(id);
    node.right = view.RightChild(id);
    node.feature = view.SplitIndex(id);
    node.default_left = view.DefaultLeft(id);
    auto const at = static_cast<std::size_t>(id);
    node.categorical =
        at < cats.split_type.size() && cats.split_type[at] == xgboost::FeatureType::kCategorical;
    if (node.categorical && at < cats.node_ptr.size()) {
      node.offset = static_cast<std::uint32_t>(cats.node_ptr[at].beg);
      node.category_words = static_cast<std::uint32_t>(cats.node_ptr[at].size);
    }
  }
  return tree;
}

/// Writes what a series of `ExpandNode` calls would, several times sooner: each of those resizes
/// four arrays twice.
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
                 id == 0 ? node.leaf_weights[0] : node.values[0]};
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

void WriteVectorTree(GrownTree const& grown, float learning_rate, xgboost::Context const* cpu,
                     RegTree* out) {
  GrownNode const& root = grown.nodes[0];
  std::vector<float> root_weights;
  for (float const weight : root.leaf_weights) root_weights.push_back(weight * learning_rate);
  out->SetRoot(xgboost::linalg::MakeVec(std::as_const(root_weights).data(), root_weights.size()),
               static_cast<float>(root.cover));
  for (int const id : grown.split_order) {
    GrownNode const& node = grown.nodes[id];
    GrownNode const& left = grown.nodes[node.left];
    GrownNode const& right = grown.nodes[node.left + 1];
    xgboost::tree::ExpandBatch batch{learning_rate};
    batch.Push(id, node.feature, node.threshold, node.default_left, ToSpan(node.split_weights),
               ToSpan(left.leaf_weights), ToSpan(right.leaf_weights), node.gain, left.cover,
               right.cover, ToSpan(node.categories));
    out->Expand(cpu, batch);
  }
  std::vector<xgboost::bst_node_t> leaves;
  std::vector<float> values;
  for (std::size_t id = 0; id < grown.nodes.size(); ++id) {
    GrownNode const& node = grown.nodes[id];
    if (node.left >= 0) continue;
    leaves.push_back(static_cast<xgboost::bst_node_t>(id));
    values.insert(values.end(), node.values.begin(), node.values.end());
  }
  out->SetLeaves(leaves, {values.data(), values.size()});
}

}  // namespace

Tree ReadTree(RegTree const& tree, int output) {
  if (!tree.IsMultiTarget()) {
    auto const view = tree.HostScView();
    Prefetch(view.nodes, view.Size());
    Prefetch(view.stats, view.Size());
    Tree read = ReadNodes(view);
    read.output = output;
    return read;
  }
  auto const view = tree.HostMtView();
  Tree read = ReadNodes(view);
  auto const values = tree.GetMultiTargetTree()->LeafWeights(xgboost::DeviceOrd::CPU());
  read.leaf_vectors.assign(values.data(), values.data() + values.size());
  for (int id = 0; id < view.Size(); ++id) {
    // A leaf keeps its place among the leaves where a split keeps its right child.
    if (view.IsLeaf(id)) read.nodes[id].offset = view.RightChild(id) * tree.NumTargets();
  }
  return read;
}

void WriteTree(GrownTree const& grown, float learning_rate, xgboost::Context const* cpu,
               RegTree* out) {
  if (out->IsMultiTarget()) {
    WriteVectorTree(grown, learning_rate, cpu, out);
  } else {
    WriteScalarTree(grown, out);
  }
}

}  // namespace sapwood::plugin
