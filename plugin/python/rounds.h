// A round of training and an evaluation, with the margins kept on the device. Asked for margins, a
// booster cannot tell a built-in objective or metric from a custom one that needs them on the host.
// So only callers that come through here gain.
#pragma once

#include <memory>
#include <string>

#include "xgboost/learner.h"

namespace sapwood::plugin {

/// As `Learner::UpdateOneIter`.
void Update(xgboost::Learner* learner, int iteration,
            std::shared_ptr<xgboost::DMatrix> const& matrix);

/// One matrix's part of the line that `Learner::EvalOneIter` returns. That has been called before,
/// and has made the metrics.
std::string Evaluate(xgboost::Learner* learner, std::shared_ptr<xgboost::DMatrix> const& matrix,
                     std::string const& name);

}  // namespace sapwood::plugin
