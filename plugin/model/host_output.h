#pragma once

#include <cstddef>
#include <vector>

#include "plugin/internals/version.h"
#include "xgboost/host_device_vector.h"

namespace sapwood::plugin {

using Shape = std::vector<std::size_t>;

Shape LeavesShape(xgboost::DMatrix const& matrix, int trees);
Shape ExplanationShape(xgboost::DMatrix const& matrix, xgboost::gbm::GBTreeModel const& model,
                       bool interactions);

/// Fails with the size, if that many floats are more than the machine can hold.
void RefuseIfTooLarge(Shape const& shape);

/// A large result that XGBoost will read in host memory.
class HostResult {
 public:
  HostResult(xgboost::HostDeviceVector<float>* out, Shape const& shape);

  /// Sizes the vector on the first call. The caller must write every value.
  float* Data();

 private:
  xgboost::HostDeviceVector<float>* out_;
  std::size_t size_{1};
};

}  // namespace sapwood::plugin
