// XGBoost 3.5 finds its prediction code in registries that are statics of an inline function, so
// the plugin would get empty ones of its own. These make it use the host's, for fallbacks and for
// boosters on the CPU. They save nothing: there is no other way to that code with a context of our
// choosing.
#pragma once

#include <memory>
#include <vector>

#include "common/kernel.h"
#include "predictor/prediction_kernel.h"

/// `length` is that of the kernel's name, which is part of its symbol.
#define SAPWOOD_USE_HOSTS_REGISTRY(length, Kernel)                                   \
  extern KernelRegistry<predictor::Kernel> hosts_##Kernel __asm__(                   \
      "_ZZN7xgboost6common17GetKernelRegistryINS_9predictor" #length #Kernel         \
      "EEERNS0_14KernelRegistryIT_EEvE8registry");                                   \
  template <>                                                                        \
  inline KernelRegistry<predictor::Kernel>& GetKernelRegistry<predictor::Kernel>() { \
    return hosts_##Kernel;                                                           \
  }

namespace xgboost::common {

SAPWOOD_USE_HOSTS_REGISTRY(17, PredictLeafKernel)
SAPWOOD_USE_HOSTS_REGISTRY(18, PredictBatchKernel)
SAPWOOD_USE_HOSTS_REGISTRY(25, PredictContributionKernel)
SAPWOOD_USE_HOSTS_REGISTRY(31, PredictApproxContributionKernel)
SAPWOOD_USE_HOSTS_REGISTRY(37, PredictInteractionContributionsKernel)

}  // namespace xgboost::common
