#include "plugin/versions/until_3_4/rules.h"

namespace sapwood::plugin {

Rules const& HostRules() {
  static auto const& rules = *new Rules{RulesWith({}, {})};
  return rules;
}

}  // namespace sapwood::plugin
