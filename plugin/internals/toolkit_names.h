// The names from CUDA's toolkit that XGBoost's C++ headers mention, so that the plugin for a CUDA
// host builds on a machine without one. Nothing is defined: a plugin that used any would not load.
#pragma once

#include <cstddef>

// NOLINTBEGIN: the names are NVIDIA's.
enum cudaError : int { cudaSuccess };
using cudaError_t = cudaError;
using cudaEvent_t = struct CUevent_st*;
using cudaStream_t = struct CUstream_st*;

extern cudaStream_t const cudaStreamPerThread;
extern unsigned const cudaEventDefault, cudaEventDisableTiming, cudaEventWaitDefault,
    cudaMemcpyDeviceToHost, cudaStreamNonBlocking;

cudaError_t cudaEventCreateWithFlags(...), cudaEventDestroy(...), cudaEventRecord(...),
    cudaEventSynchronize(...), cudaMemcpy(...), cudaStreamCreateWithFlags(...),
    cudaStreamDestroy(...), cudaStreamSynchronize(...), cudaStreamWaitEvent(...);

struct __half {
  operator float() const;
  unsigned short bits;
};

namespace cuda::std {
template <typename...>
class variant {};
}  // namespace cuda::std
// NOLINTEND
