# With SAPWOOD_HOST=cpu or cuda: builds XGBoost, unmodified, for C programs that have none. Python
# never loads it. It is kept in the cache, because it takes 7 minutes on two cores, or 40 with CUDA.
#
# Sets SAPWOOD_HOST_LIBRARY and host_series. It is 3.4, or else the first version that the plugin is
# built for.
set(host_series 3_4)
if(NOT host_series IN_LIST SAPWOOD_SERIES)
  list(GET SAPWOOD_SERIES 0 host_series)
endif()
set(source ${source_${host_series}})
set(options -DCMAKE_BUILD_TYPE=Release -DKEEP_BUILD_ARTIFACTS_IN_BINARY_DIR=ON
            -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
set(identity ${origin_${host_series}} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION})
if(SAPWOOD_HOST STREQUAL "cuda")
  if(NOT SAPWOOD_BUILDS_CUDA)
    message(FATAL_ERROR "A CUDA host needs nvcc. Install it, or pass -DSAPWOOD_HOST=cpu.")
  endif()
  string(REPLACE ";" "\;" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  list(APPEND options -DUSE_CUDA=ON -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER}
       "-DCMAKE_CUDA_ARCHITECTURES=${architectures}")
  find_path(SAPWOOD_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_ROOT
            PATH_SUFFIXES include)
  if(SAPWOOD_NCCL_INCLUDE)
    list(APPEND options -DUSE_NCCL=ON -DUSE_DLOPEN_NCCL=ON -DNCCL_INCLUDE_DIR=${SAPWOOD_NCCL_INCLUDE})
  else()
    message(WARNING "nccl.h was not found, so this XGBoost cannot train on several GPUs.")
  endif()
  list(APPEND identity ${CMAKE_CUDA_COMPILER_VERSION} ${CMAKE_CUDA_ARCHITECTURES})
elseif(NOT SAPWOOD_HOST STREQUAL "cpu")
  message(FATAL_ERROR "SAPWOOD_HOST is `${SAPWOOD_HOST}`. Set it to auto, cpu or cuda.")
endif()

string(SHA256 identity "${identity}")
string(SUBSTRING ${identity} 0 8 identity)
set(host ${cache}/host-${SAPWOOD_HOST}-${identity})
set(built ${host}/lib/libxgboost.so.${version_${host_series}})
file(LOCK ${cache} DIRECTORY)
if(NOT EXISTS ${host}/finished)
  message(STATUS "Building a ${SAPWOOD_HOST} XGBoost in ${host}. This is done once.")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  execute_process(COMMAND ${CMAKE_COMMAND} --fresh -S ${source} -B ${host} -G ${CMAKE_GENERATOR}
                          -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} ${options}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${host} --parallel ${cores}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${host}/finished)
endif()
file(LOCK ${cache} DIRECTORY RELEASE)

# Under the name that programs ask the dynamic linker for.
set(SAPWOOD_HOST_LIBRARY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libxgboost.so.3)
configure_file(${built} ${SAPWOOD_HOST_LIBRARY} COPYONLY)
install(PROGRAMS ${SAPWOOD_HOST_LIBRARY} DESTINATION ${SAPWOOD_INSTALL_DIR})
