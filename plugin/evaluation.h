#pragma once

#include <optional>
#include <string>

#include "xgboost/learner.h"

namespace sapwood::plugin {

/// One matrix's part of the line that `EvalOneIter` returns. Nothing if XGBoost should work it out,
/// which includes whatever it would refuse or warn about. The learner is configured.
std::optional<std::string> EvaluateOnDevice(xgboost::Learner const& learner,
                                            xgboost::DMatrix* matrix, std::string const& name);

}  // namespace sapwood::plugin
