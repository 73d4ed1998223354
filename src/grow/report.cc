#include "grow/report.h"

#include <queue>
#include <vector>

#include "bin/layout.h"

namespace sapwood {

GrownTree ReadTree(Report const& report, int root, Cuts const& cuts, bool best_first) {
  struct Waiting {
    float priority;
    int number;
    int record;
    bool operator<(Waiting const& that) const {
      return priority < that.priority || (priority == that.priority && number > that.number);
    }
  };
  GrownTree tree;
  std::priority_queue<Waiting> splits;
  auto const add = [&](int id) {
    NodeRecord const& record = *report.Record(id);
    if (record.rank >= 0) {
      splits.push({best_first ? record.gain : 0, static_cast<int>(tree.nodes.size()), id});
    }
    auto const targets = static_cast<std::size_t>(report.targets);
    GrownNode& node = tree.nodes.emplace_back();
    node.cover = record.cover;
    node.leaf_weights = {report.LeafWeights(id), targets};
    node.split_weights = {report.SplitWeights(id), targets};
    node.values = {report.Values(id), static_cast<std::size_t>(report.values)};
  };
  add(root);
  while (!splits.empty()) {
    Waiting const split = splits.top();
    splits.pop();
    NodeRecord const& record = *report.Record(split.record);
    GrownNode& node = tree.nodes[split.number];
    node.left = static_cast<int>(tree.nodes.size());
    node.feature = record.feature;
    node.default_left = record.default_left;
    node.gain = record.gain;
    std::uint32_t const first_bin = cuts.offsets[record.feature];
    if (cuts.categorical[record.feature] != 0) {
      node.categories = {report.Set(split.record),
                         DivideUp(cuts.offsets[record.feature + 1] - first_bin, 32)};
    } else {
      node.threshold = LowerBound(cuts.values.data() + first_bin, record.bin);
    }
    tree.split_order.push_back(split.number);
    add(record.left);
    add(record.left + 1);
  }
  return tree;
}

}  // namespace sapwood
