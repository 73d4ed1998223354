// All that the plugin's other folders see of XGBoost 3.3's differences.
#pragma once

#include <vector>

#include "plugin/versions/since_3_3/names.h"
#include "plugin/versions/until_3_3/names.h"

namespace sapwood::plugin {

class BoosterBase : public RefittingBooster {
 public:
  using RefittingBooster::RefittingBooster;

 protected:
  [[nodiscard]] std::vector<float> const* Weights() const { return TreeWeights(); }
  [[nodiscard]] bool DropsTrees() const {
    return dparam_.rate_drop != 0 || dparam_.one_drop || dparam_.skip_drop != 0;
  }
};

}  // namespace sapwood::plugin
