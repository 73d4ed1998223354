// Lets HIP 5's headers link against ROCm 6's device libraries, which dropped the fence that they
// call. Only scripts/check-hip mixes the two; a real ROCm installation needs none of this.
#pragma once

#include <hip/hip_runtime.h>

#if HIP_VERSION_MAJOR < 6
/// At least as strong as any fence that is asked for, which is enough for code that is never timed.
extern "C" __device__ inline void __atomic_work_item_fence(__cl_mem_fence_flags /*spaces*/,
                                                           __memory_order /*order*/,
                                                           __memory_scope scope) {
  bool const leaves_block =
      scope == __memory_scope_device || scope == __memory_scope_all_svm_devices;
  if (leaves_block) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  } else {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  }
}
#endif
