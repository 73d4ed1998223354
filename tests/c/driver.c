/* An NVIDIA driver that knows its version, as CUDA numbers it, and nothing else. */
#if !defined(CUDA)
#define CUDA 0
#endif

int cuDriverGetVersion(int* version) { /* NOLINT(readability-identifier-naming) */
  *version = CUDA;
  return 0;
}
