#include "forest.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/parallel.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// Up to here, whole rows are quicker to move than the used parts of them.
constexpr std::int64_t kAlwaysUsedFeatures = 32;

[[noreturn]] void Reject(int tree, int node, std::string const& fault) {
  throw InvalidInput{"The model is malformed: node " + std::to_string(node) + " of tree " +
                     std::to_string(tree) + " " + fault + "."};
}

/// The result names features, not columns.
FlatTree Flatten(Tree tree, int index, std::int64_t features, int outputs) {
  auto const size = static_cast<int>(tree.nodes.size());
  if (size == 0) Reject(index, 0, "does not exist");
  if (tree.output < 0 || tree.output >= outputs)
    Reject(index, 0, "adds to an output that does not exist");
  FlatTree flat;
  flat.nodes.reserve(size);
  flat.covers.reserve(size);
  std::vector<int> order{0};
  order.reserve(size);
  std::vector<bool> seen(size);
  seen[0] = true;
  std::size_t level_end = 1;
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (i == level_end) {
      ++flat.depth;
      level_end = order.size();
    }
    int const id = order[i];
    TreeNode const& node = tree.nodes[id];
    flat.covers.push_back(node.cover);
    if (node.left < 0) {
      bool const vector = !tree.leaf_vectors.empty();
      if (vector && node.offset + std::size_t{1} * outputs > tree.leaf_vectors.size()) {
        Reject(index, id, "points outside the tree's leaf values");
      }
      flat.nodes.push_back({vector ? BitCast<float>(node.offset) : node.value, 0, 0,
                            static_cast<std::uint32_t>(id)});
      continue;
    }
    if (node.feature >= features) {
      Reject(
          index, id,
          "splits on feature " + std::to_string(node.feature) + " of " + std::to_string(features));
    }
    if (node.categorical &&
        std::size_t{node.offset} + node.category_words > tree.categories.size()) {
      Reject(index, id, "points outside the tree's categories");
    }
    flat.nodes.push_back({node.categorical ? BitCast<float>(node.offset) : node.value,
                          node.feature | (node.default_left ? FlatNode::kDefaultLeft : 0) |
                              (node.categorical ? FlatNode::kCategorical : 0),
                          static_cast<std::uint32_t>(order.size()), node.category_words});
    for (int const child : {node.left, node.right}) {
      if (child < 0 || child >= size) Reject(index, id, "points outside the tree");
      if (seen[child]) Reject(index, id, "forms a cycle, or shares a child with another node");
      seen[child] = true;
      order.push_back(child);
    }
  }
  flat.categories = std::move(tree.categories);
  flat.leaf_vectors = std::move(tree.leaf_vectors);
  flat.output = tree.output;
  return flat;
}

}  // namespace

Forest::Forest(std::int64_t features, int outputs) : outputs_{outputs} {
  if (features <= 0 || features >= FlatNode::kCategorical) {
    throw Unsupported{"the model has no features, or more than 2^30"};
  }
  column_of_.resize(features, -1);
  for (int f = 0; f < (features <= kAlwaysUsedFeatures ? features : 1); ++f) ColumnFor(f);
}

int Forest::ColumnFor(int feature) {
  if (column_of_[feature] < 0) {
    feature_of_.push_back(feature);
    column_of_[feature] = Columns() - 1;
  }
  return column_of_[feature];
}

void Forest::Extend(int trees, std::function<Tree(int)> const& read, int threads) {
  auto const first = static_cast<int>(trees_.size());
  std::vector<FlatTree> fresh(std::max(0, trees - first));
  constexpr int kTreesPerTask = 2;
  runtime::ParallelFor(static_cast<std::int64_t>(fresh.size()), kTreesPerTask, threads,
                       [&](std::int64_t begin, std::int64_t end) {
                         for (auto i = static_cast<int>(begin); i < end; ++i) {
                           fresh[i] = Flatten(read(first + i), first + i, Features(), outputs_);
                         }
                       });
  if (Features() > kAlwaysUsedFeatures) {
    std::vector<int> added;
    std::vector<bool> noted(column_of_.size());
    for (FlatTree const& tree : fresh) {
      for (FlatNode const& node : tree.nodes) {
        if (column_of_[node.Column()] >= 0 || noted[node.Column()]) continue;
        noted[node.Column()] = true;
        added.push_back(node.Column());
      }
    }
    // In the table's own order, so that a row is read front to back.
    std::sort(added.begin(), added.end());
    for (int const feature : added) ColumnFor(feature);
    for (FlatTree& tree : fresh) {
      for (FlatNode& node : tree.nodes) {
        node.column_and_flags += ColumnFor(node.Column()) - node.Column();
      }
    }
  }
  for (FlatTree& tree : fresh) trees_.push_back(std::move(tree));
}

}  // namespace sapwood
