#include "plugin/versions/until_3_3/rules.h"

namespace sapwood::plugin {

Rules const& HostRules() {
  static auto const& rules = *new Rules{RulesWith(VectorRules::kOneHot)};
  return rules;
}

}  // namespace sapwood::plugin
