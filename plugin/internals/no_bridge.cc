// In place of bridge.cu for a CPU host, or where there is no nvcc. Then the host has no device
// memory, or no backend can read it.
#include "plugin/internals/bridge.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

BinPage DescribeEllpack(xgboost::Context const* /*ctx*/, xgboost::EllpackPage const& /*page*/) {
  throw Unsupported{"this build cannot read XGBoost's pages on a GPU"};
}

DeviceInput DescribeDeviceInput(xgboost::data::DMatrixProxy const& /*proxy*/) {
  throw Unsupported{"this build cannot read arrays on a GPU"};
}

}  // namespace sapwood::plugin
