// An evaluation with the margins kept on the device. Asked for margins, a booster cannot tell a
// built-in metric from a custom one that needs them on the host, so only this call gains.
#pragma once

#include <memory>
#include <string>

#include "xgboost/learner.h"

namespace sapwood::plugin {

/// One matrix's part of the line that `Learner::EvalOneIter` returns. That has been called before,
/// and has made the metrics.
std::string Evaluate(xgboost::Learner* learner, std::shared_ptr<xgboost::DMatrix> const& matrix,
                     std::string const& name);

}  // namespace sapwood::plugin
