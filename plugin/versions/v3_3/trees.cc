#include "plugin/versions/until_3_3/vector_split.h"

namespace sapwood::plugin {

void SplitVectorLeaf(GrownTree const& grown, int id, float learning_rate,
                     xgboost::Context const* /*cpu*/, xgboost::RegTree* out) {
  GrownNode const& node = grown.nodes[id];
  WithVectorSplit(grown, id, learning_rate, [&](auto... rest) {
    if (node.categories.empty()) return out->ExpandNode(id, node.feature, node.threshold, rest...);
    out->ExpandCategorical(id, node.feature, ToSpan(node.categories), rest...);
  });
}

}  // namespace sapwood::plugin
