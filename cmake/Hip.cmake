# Sets SAPWOOD_BUILDS_HIP, and defines sapwood_hip_objects().
#
# HIP sources go through the compiler directly. CMake's own HIP language needs a whole ROCm
# installation, and the build check on machines without one has only a compiler and headers.
set(SAPWOOD_HIP_FLAGS "" CACHE STRING "Further flags for the HIP compiler")
set(SAPWOOD_HIP_ON_NVIDIA "" CACHE PATH
    "HIP's headers. Builds the HIP backend for NVIDIA GPUs, to test it without an AMD one.")

set(SAPWOOD_BUILDS_HIP OFF)
if(SAPWOOD_HIP)
  find_program(SAPWOOD_HIP_COMPILER NAMES amdclang++ hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm
               PATH_SUFFIXES bin llvm/bin)
  find_library(SAPWOOD_HIP_RUNTIME amdhip64 HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES lib)
  if(SAPWOOD_HIP_COMPILER AND SAPWOOD_HIP_RUNTIME)
    set(SAPWOOD_BUILDS_HIP ON)
  elseif(NOT SAPWOOD_HIP STREQUAL "auto")
    message(FATAL_ERROR "ROCm was not found. Install it or set ROCM_PATH, or pass -DSAPWOOD_HIP=OFF.")
  endif()
endif()

if(SAPWOOD_BUILDS_HIP AND NOT CMAKE_HIP_ARCHITECTURES)
  find_program(SAPWOOD_AMDGPU_ARCH NAMES amdgpu-arch rocm_agent_enumerator HINTS ENV ROCM_PATH
               PATHS /opt/rocm PATH_SUFFIXES bin llvm/bin)
  execute_process(COMMAND ${SAPWOOD_AMDGPU_ARCH} OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCHALL "gfx[1-9][0-9a-f]+" found "${found}")
  list(REMOVE_DUPLICATES found)
  if(NOT found)
    set(found gfx90a gfx942 gfx1030 gfx1100)
    separate_arguments(extra UNIX_COMMAND "${SAPWOOD_HIP_FLAGS}")
    foreach(target gfx950 gfx1101 gfx1151 gfx1200 gfx1201)
      execute_process(COMMAND ${SAPWOOD_HIP_COMPILER} -x hip --offload-arch=${target} ${extra} -E /dev/null
                      RESULT_VARIABLE unknown OUTPUT_QUIET ERROR_QUIET)
      if(NOT unknown)
        list(APPEND found ${target})
      endif()
    endforeach()
  endif()
  set(CMAKE_HIP_ARCHITECTURES ${found} CACHE STRING "AMD architectures" FORCE)
endif()

# Compiles the sources that follow into objects, and lists those in `out`.
function(sapwood_hip_objects out)
  list(TRANSFORM CMAKE_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  separate_arguments(extra UNIX_COMMAND "${SAPWOOD_HIP_FLAGS}")
  set(objects "")
  foreach(source IN LISTS ARGN)
    get_source_file_property(options ${source} SAPWOOD_HIP_OPTIONS)
    if(NOT options)
      set(options "")
    endif()
    cmake_path(GET source FILENAME name)
    cmake_path(ABSOLUTE_PATH source)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/hip/${name}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_CURRENT_BINARY_DIR}/hip
      COMMAND ${CMAKE_HIP_COMPILER_LAUNCHER}
              ${SAPWOOD_HIP_COMPILER} -x hip -std=c++17 -O3 -fPIC -DSAPWOOD_BACKEND_HIP ${targets}
              -Wno-pass-failed # Loops over the wave size unroll late, after the warning.
              ${extra} ${options} -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
              -I${CMAKE_CURRENT_SOURCE_DIR} -MD -MF ${object}.d
              -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building HIP object ${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${out} ${objects} PARENT_SCOPE)
endfunction()
