// XGBoost's quantised pages, repacked for the engine.
#pragma once

#include <memory>

#include "dispatch/backends.h"
#include "sapwood/bins.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

using dispatch::Device;

/// Throws `Unsupported` if other workers hold the rest of each row.
void RequireWholeRows(xgboost::MetaInfo const& info);

/// The matrix's bins on the device, from the pages that it has or makes on demand. A `max_bin` of 0
/// takes whatever exists.
std::shared_ptr<BinnedMatrix const> RepackedBins(xgboost::Context const* ctx, Device const& device,
                                                 xgboost::DMatrix* matrix, int max_bin,
                                                 double sparse_threshold);

}  // namespace sapwood::plugin
