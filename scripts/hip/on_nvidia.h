// Reads HIP 5's wrappers for NVIDIA under CUDA 13, which no longer has everything that they name.
// Sapwood calls none of what is missing, so each such name only has to parse.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR < 6 && CUDART_VERSION >= 13000
namespace removed_from_cuda {

template <typename... Arguments>
cudaError_t Call(Arguments... /*arguments*/) {
  return cudaErrorNotSupported;
}

struct Properties : cudaDeviceProp {
  int clockRate;
  int computeMode;
  int cooperativeMultiDeviceLaunch;
  int kernelExecTimeoutEnabled;
  int memoryClockRate;
};

}  // namespace removed_from_cuda

template <typename Element, int kDimensions, cudaTextureReadMode kMode>
struct texture;

#undef cuCtxCreate
#define cuCtxCreate(context, flags, device) cuCtxCreate_v4(context, nullptr, flags, device)
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrMax
#define cudaDeviceProp removed_from_cuda::Properties
#define cudaBindTexture removed_from_cuda::Call
#define cudaBindTexture2D removed_from_cuda::Call
#define cudaBindTextureToArray removed_from_cuda::Call
#define cudaGetTextureAlignmentOffset removed_from_cuda::Call
#define cudaGraphAddDependencies removed_from_cuda::Call
#define cudaGraphGetEdges removed_from_cuda::Call
#define cudaGraphNodeGetDependencies removed_from_cuda::Call
#define cudaGraphNodeGetDependentNodes removed_from_cuda::Call
#define cudaGraphRemoveDependencies removed_from_cuda::Call
#define cudaLaunchCooperativeKernelMultiDevice removed_from_cuda::Call
#define cudaMemAdvise removed_from_cuda::Call
#define cudaMemPrefetchAsync removed_from_cuda::Call
#define cudaStreamGetCaptureInfo_v2 removed_from_cuda::Call
#define cudaStreamUpdateCaptureDependencies removed_from_cuda::Call
#define cudaUnbindTexture removed_from_cuda::Call
#endif
