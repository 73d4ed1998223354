// hipRTC brings ROCm's own device headers, but none of the host API. This is as much of that as a
// kernel's launcher names, so that launchers parse and instantiate their kernels.
#pragma once

using hipError_t = int;
using hipStream_t = struct ihipStream_t*;

hipError_t hipGetLastError();
extern "C" hipError_t hipConfigureCall(unsigned, int, decltype(sizeof 0) = 0,
                                       hipStream_t = nullptr);
extern "C" hipError_t __hipPushCallConfiguration(unsigned, int, decltype(sizeof 0) = 0,
                                                 hipStream_t = nullptr);
