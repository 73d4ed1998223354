// All that the plugin's other folders see of XGBoost 3.2's differences.
#pragma once

#include <vector>

#include "common/random.h"
#include "plugin/versions/until_3_3/names.h"

namespace sapwood::plugin {

/// DART is a booster of its own: see dart_booster.h.
class BoosterBase : public RefittingBooster {
 public:
  using RefittingBooster::RefittingBooster;

 protected:
  [[nodiscard]] std::vector<float> const* Weights() const { return nullptr; }
  [[nodiscard]] bool DropsTrees() const { return false; }
};

inline auto& GeneratorOf(xgboost::Context const* /*ctx*/) {
  return xgboost::common::GlobalRandom();
}

}  // namespace sapwood::plugin
