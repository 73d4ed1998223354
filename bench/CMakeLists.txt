if(SAPWOOD_BUILDS_CUDA)
  # CUB is slow to compile, so this is built only when asked for by name.
  add_executable(primitives_bench_cuda EXCLUDE_FROM_ALL primitives.cu)
  target_link_libraries(primitives_bench_cuda PRIVATE sapwood_engine_cuda)
  target_compile_options(primitives_bench_cuda PRIVATE --expt-relaxed-constexpr)
endif()
