#include "grow/report.h"

#include <algorithm>
#include <deque>

namespace sapwood {

void ReadTree(Report const& report, int root, Cuts const& cuts, bool best_first, GrownTree* out,
              std::int32_t* numbers) {
  struct Waiting {
    float priority;
    int number;
    int record;
    bool operator<(Waiting const& that) const {
      return priority < that.priority || (priority == that.priority && number > that.number);
    }
  };
  GrownTree& tree = *out;
  tree.nodes.clear();
  tree.split_order.clear();
  // A heap if best first; otherwise a queue, which is in order already.
  std::deque<Waiting> splits;
  auto const add = [&](int id) {
    NodeRecord const& record = *report.Record(id);
    numbers[id] = static_cast<int>(tree.nodes.size());
    if (record.rank >= 0) {
      splits.push_back({record.gain, numbers[id], id});
      if (best_first) std::push_heap(splits.begin(), splits.end());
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
    Waiting const split = splits.front();
    if (best_first) {
      std::pop_heap(splits.begin(), splits.end());
      splits.pop_back();
    } else {
      splits.pop_front();
    }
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
      node.threshold =
          record.bin == 0 ? cuts.Floor(record.feature) : cuts.values[first_bin + record.bin - 1];
    }
    tree.split_order.push_back(split.number);
    add(record.left);
    add(record.left + 1);
  }
}

}  // namespace sapwood
