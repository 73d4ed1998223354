// One set of names for the CUDA and HIP runtimes.
#pragma once

#if defined(SAPWOOD_BACKEND_HIP)
#include <hip/hip_runtime.h>
#define SAPWOOD_VENDOR(name) hip##name
#else
#include <cuda_runtime.h>
#define SAPWOOD_VENDOR(name) cuda##name
#endif

#include <cstddef>

namespace sapwood::runtime {

using Status = SAPWOOD_VENDOR(Error_t);
using Stream = SAPWOOD_VENDOR(Stream_t);

/// Outside a `QueueScope`, the stream that XGBoost's CUDA code uses, which orders our work with
/// its.
Stream ThreadStream();

/// Throws `Unsupported` unless `status` is success.
void Check(Status status, char const* doing);

/// Lifts a kernel's shared-memory limit to the current device's own.
void AllowAllSharedMemory(void const* kernel);

}  // namespace sapwood::runtime
