// XGBoost's collective, for the engine.
#pragma once

#include <cstdint>
#include <memory>

#include "sapwood/peers.h"
#include "xgboost/context.h"

namespace sapwood::plugin {

/// Null outside a distributed job. If `shares_cuda`, sums in device memory go through NCCL.
std::shared_ptr<Peers> MakePeers(xgboost::Context const* ctx, bool shares_cuda);

/// The number of workers, or 0 outside a distributed job.
int Workers();

/// By this process, for the engine.
std::int64_t BytesSummed();

}  // namespace sapwood::plugin
