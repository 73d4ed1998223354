# Sets SAPWOOD_HAS_NVIDIA_GPU and SAPWOOD_BUILDS_CUDA.
file(GLOB nvidia_devices /dev/nvidia[0-9]* /dev/dxg)
find_program(SAPWOOD_NVIDIA_SMI nvidia-smi PATHS /usr/lib/wsl/lib)
if(nvidia_devices AND SAPWOOD_NVIDIA_SMI)
  set(SAPWOOD_HAS_NVIDIA_GPU ON)
else()
  set(SAPWOOD_HAS_NVIDIA_GPU OFF)
endif()

set(SAPWOOD_BUILDS_CUDA OFF)
if(SAPWOOD_CUDA)
  if(NOT DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
                 PATH_SUFFIXES bin)
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(SAPWOOD_BUILDS_CUDA ON)
  elseif(NOT SAPWOOD_CUDA STREQUAL "auto" OR SAPWOOD_HAS_NVIDIA_GPU)
    message(FATAL_ERROR "nvcc was not found. Install the CUDA toolkit, 12.9 or newer, or set "
                        "CUDACXX. To build without CUDA, pass -DSAPWOOD_CUDA=OFF.")
  endif()
endif()

if(SAPWOOD_BUILDS_CUDA)
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(found "")
    if(SAPWOOD_HAS_NVIDIA_GPU)
      execute_process(COMMAND ${SAPWOOD_NVIDIA_SMI} --query-gpu=compute_cap --format=csv,noheader
                      OUTPUT_VARIABLE found)
      string(REGEX MATCHALL "[0-9]+\\.[0-9]" found "${found}")
      list(REMOVE_DUPLICATES found)
      list(TRANSFORM found REPLACE "\\.([0-9])" "\\1-real")
    endif()
    if(NOT found)
      # A driver that is older than the toolkit refuses PTX, so each usual card gets real code.
      set(found 75-real 80-real 86-real 89-real 90-real 100-real 120)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${found} CACHE STRING "CUDA architectures")
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # The compiler's own runtime. The package would prefer that of a toolkit on LIBRARY_PATH.
  find_library(CUDA_cudart_static_LIBRARY cudart_static PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES}
               NO_DEFAULT_PATH)
  find_package(CUDAToolkit REQUIRED)
endif()
