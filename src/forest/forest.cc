#include "forest/forest.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/parallel.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// Up to here, whole rows are quicker to move than the used parts of them.
constexpr std::int64_t kAlwaysUsedFeatures = 32;
constexpr int kGrainTrees = 2;

[[noreturn]] void Reject(int tree, int node, std::string_view fault) {
  throw InvalidInput{"The model is malformed: node " + std::to_string(node) + " of tree " +
                     std::to_string(tree) + " " + std::string{fault} + "."};
}

/// The result names features, not columns.
FlatTree Flatten(Tree tree, int index, std::int64_t features, int outputs) {
  auto const size = static_cast<int>(tree.nodes.size());
  if (size == 0) Reject(index, 0, "does not exist");
  if (tree.output < 0 || tree.output >= outputs)
    Reject(index, 0, "adds to an output that does not exist");
  FlatTree flat;
  flat.nodes.resize(size);
  flat.covers.resize(size);
  std::vector<int> order(size);
  std::vector<std::uint8_t> seen(size);
  seen[0] = 1;
  std::uint32_t reached = 1;
  std::uint32_t level_end = 1;
  for (std::uint32_t i = 0; i < reached; ++i) {
    if (i == level_end) {
      ++flat.depth;
      level_end = reached;
    }
    int const id = order[i];
    TreeNode const& node = tree.nodes[id];
    flat.covers[i] = node.cover;
    if (node.left < 0) {
      bool const vector = !tree.leaf_vectors.empty();
      if (vector && node.offset + std::size_t{1} * outputs > tree.leaf_vectors.size()) {
        Reject(index, id, "points outside the tree's leaf values");
      }
      flat.nodes[i] = {vector ? BitCast<float>(node.offset) : node.value, 0, 0,
                       static_cast<std::uint32_t>(id)};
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
    flat.nodes[i] = {node.categorical ? BitCast<float>(node.offset) : node.value,
                     node.feature | (node.default_left ? FlatNode::kDefaultLeft : 0) |
                         (node.categorical ? FlatNode::kCategorical : 0),
                     reached, node.category_words};
    for (int const child : {node.left, node.right}) {
      if (child < 0 || child >= size) Reject(index, id, "points outside the tree");
      if (seen[child] != 0) Reject(index, id, "forms a cycle, or shares a child with another node");
      seen[child] = 1;
      order[reached++] = child;
    }
  }
  flat.nodes.resize(reached);
  flat.covers.resize(reached);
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

void Forest::NameColumns(std::vector<FlatTree>* fresh, int threads) {
  auto const for_each_node = [&](auto visit) {
    runtime::ParallelFor(static_cast<std::int64_t>(fresh->size()), kGrainTrees, threads,
                         [&](std::int64_t begin, std::int64_t end) {
                           for (std::int64_t i = begin; i < end; ++i) {
                             for (FlatNode& node : (*fresh)[i].nodes) visit(node);
                           }
                         });
  };
  std::vector<std::atomic<bool>> noted(column_of_.size());
  std::vector<int> added;
  std::mutex mutex;
  for_each_node([&](FlatNode const& node) {
    std::atomic<bool>& flag = noted[node.Column()];
    if (flag.load(std::memory_order_relaxed) || flag.exchange(true)) return;
    std::lock_guard const lock{mutex};
    added.push_back(node.Column());
  });
  // In the table's own order, so that a row is read front to back.
  std::sort(added.begin(), added.end());
  for (int const feature : added) ColumnFor(feature);
  for_each_node(
      [&](FlatNode& node) { node.column_and_flags += column_of_[node.Column()] - node.Column(); });
}

void Forest::Extend(int trees, std::function<Tree(int)> const& read, int threads) {
  auto const first = static_cast<int>(trees_.size());
  std::vector<FlatTree> fresh(std::max(0, trees - first));
  runtime::ParallelFor(
      static_cast<std::int64_t>(fresh.size()), kGrainTrees, threads,
      [&](std::int64_t begin, std::int64_t end) {
        for (auto i = static_cast<int>(begin); i < end; ++i) {
          fresh[i] = Flatten(read(first + i), first + i, Features(), outputs_);
        }
      },
      runtime::kManyRanges);
  if (Features() > kAlwaysUsedFeatures) NameColumns(&fresh, threads);
  if (trees_.empty()) trees_.swap(fresh);
  for (FlatTree& tree : fresh) trees_.push_back(std::move(tree));
}

}  // namespace sapwood
