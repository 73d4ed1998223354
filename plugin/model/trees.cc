#include "plugin/model/trees.h"

#include <mutex>
#include <vector>

#include "plugin/internals/tree_fields.h"
#include "sapwood/prefetch.h"
#include "tree/tree_view.h"

namespace sapwood::plugin {

using xgboost::RegTree;

namespace {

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

void WriteVectorTree(GrownTree const& grown, float learning_rate, xgboost::Context const* cpu,
                     RegTree* out) {
  GrownNode const& root = grown.nodes[0];
  std::vector<float> root_weights;
  for (float const weight : root.leaf_weights)
    root_weights.push_back(kStoresScaledWeights ? weight * learning_rate : weight);
  out->SetRoot(xgboost::linalg::MakeVec(std::as_const(root_weights).data(), root_weights.size()),
               static_cast<float>(root.cover));
  for (int const id : grown.split_order) SplitVectorLeaf(grown, id, learning_rate, cpu, out);
  std::vector<xgboost::bst_node_t> leaves;
  std::vector<float> values;
  for (std::size_t id = 0; id < grown.nodes.size(); ++id) {
    GrownNode const& node = grown.nodes[id];
    if (node.left >= 0) continue;
    leaves.push_back(static_cast<xgboost::bst_node_t>(id));
    values.insert(values.end(), node.values.begin(), node.values.end());
  }
  SetVectorLeaves(leaves, values, out);
}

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

}  // namespace

std::pair<int, int> TreesOf(xgboost::gbm::GBTreeModel const& model, int begin, int end) {
  // XGBoost would read outside its list of rounds.
  CHECK(begin >= 0 && begin <= model.BoostedRounds() && end >= 0)
      << "Out of range for tree layers.";
  return xgboost::gbm::detail::LayerToTree(model, begin, end);
}

int TreeEnd(xgboost::gbm::GBTreeModel const& model, int end) {
  auto const trees = static_cast<int>(model.trees.size());
  return end == 0 || end > trees ? trees : end;
}

std::function<Tree(int)> ReaderOf(xgboost::gbm::GBTreeModel const& model) {
  static auto& mutex = *new std::mutex;
  std::lock_guard const lock{mutex};  // The first look may copy from the device.
  return [&model, outputs = model.tree_info.ConstHostSpan().data()](int i) {
    return ReadTree(*model.trees[i], static_cast<int>(outputs[i]));
  };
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
