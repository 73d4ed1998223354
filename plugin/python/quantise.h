// Making a QuantileDMatrix on the device.
#pragma once

#include <memory>
#include <string>

#include "xgboost/c_api.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

struct MatrixRequest {
  std::string device;  ///< Empty for the default.
  void* proxy;
  DataIterResetCallback* reset;
  XGDMatrixCallbackNext* next;
  bool one_batch;  ///< Then the proxy stays valid, and the iterator need not be run again.
  std::shared_ptr<xgboost::DMatrix> reference;
  float missing;
  int threads;
  int max_bin;
};

/// Null if XGBoost should make it.
std::shared_ptr<xgboost::DMatrix> Quantise(MatrixRequest const& request);

}  // namespace sapwood::plugin
