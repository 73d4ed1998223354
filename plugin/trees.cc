#include "trees.h"

#include <vector>

#include "tree/tree_view.h"

namespace sapwood::plugin {
namespace {

using xgboost::RegTree;

template <typename T>
xgboost::common::Span<T const> ToSpan(Span<T const> span) {
  return {span.data(), span.size()};
}

template <typename View>
Tree ReadNodes(View const& view) {
  Tree tree;
  auto const& cats = view.GetCategoriesMatrix();
  tree.categories.assign(cats.categories.data(), cats.categories.data() + cats.categories.size());
  tree.nodes.resize(view.Size());
  for (int id = 0; id < view.Size(); ++id) {
    TreeNode& node = tree.nodes[id];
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

void WriteScalarTree(GrownTree const& grown, RegTree* out) {
  GrownNode const& root = grown.nodes[0];
  out->Stat(RegTree::kRoot) = {0, static_cast<float>(root.cover), root.leaf_weights[0]};
  (*out)[RegTree::kRoot].SetLeaf(root.values[0]);
  for (int const id : grown.split_order) {
    GrownNode const& node = grown.nodes[id];
    GrownNode const& left = grown.nodes[node.left];
    GrownNode const& right = grown.nodes[node.left + 1];
    auto const expand = [&](auto method, auto test, auto... rest) {
      (out->*method)(id, node.feature, test, node.default_left, node.split_weights[0],
                     left.values[0], right.values[0], node.gain, static_cast<float>(node.cover),
                     static_cast<float>(left.cover), static_cast<float>(right.cover), rest...);
    };
    if (node.categories.empty()) {
      expand(&RegTree::ExpandNode, node.threshold, RegTree::kInvalidNodeId);
    } else {
      expand(&RegTree::ExpandCategorical, ToSpan(node.categories));
    }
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
    Tree read = ReadNodes(tree.HostScView());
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
