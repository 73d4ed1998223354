#include "plugin/model/trees.h"

namespace sapwood::plugin {

void SetVectorLeaves(std::vector<int> const& leaves, Span<float const> values,
                     xgboost::RegTree* out) {
  out->SetLeaves(leaves, ToSpan(values));
}

}  // namespace sapwood::plugin
