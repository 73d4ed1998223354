#pragma once

#include <cstddef>
#include <initializer_list>

#include "xgboost/host_device_vector.h"

namespace sapwood::plugin {

/// A large result that XGBoost will read in host memory.
class HostResult {
 public:
  /// Throws `InvalidInput` at once if the product of `shape` is more than the machine can hold.
  HostResult(xgboost::HostDeviceVector<float>* out, std::initializer_list<std::size_t> shape,
             int threads);

  /// Sizes the vector on the first call. The caller must write every value.
  float* Data();

 private:
  xgboost::HostDeviceVector<float>* out_;
  std::size_t size_{1};
  int threads_;
};

}  // namespace sapwood::plugin
