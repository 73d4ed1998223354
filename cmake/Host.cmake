# XGBoost, unmodified: its source, and a build of it that exports its C++ symbols. Both are kept in
# a cache outside the build folder, because the build takes 7 minutes on two cores, or 40 with CUDA.
#
# Defines the targets xgboost_headers and xgboost_host, SAPWOOD_HOST_KIND and SAPWOOD_HOST_LIBRARY.
set(SAPWOOD_XGBOOST_VERSION 3.4.1)
set(sdist_sha256 6968a4c71efdfa859df0dfcad0d99211c95c28c4ffd6aecff46efff77d18026a)

if(DEFINED ENV{SAPWOOD_CACHE_DIR})
  set(cache $ENV{SAPWOOD_CACHE_DIR})
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(cache $ENV{XDG_CACHE_HOME}/sapwood)
else()
  set(cache $ENV{HOME}/.cache/sapwood)
endif()
file(MAKE_DIRECTORY ${cache})
file(LOCK ${cache} DIRECTORY)

# Through pip, so that the user's index, proxy and certificates apply.
function(sapwood_download_xgboost folder)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(archive ${cache}/xgboost-${SAPWOOD_XGBOOST_VERSION}.tar.gz)
  message(STATUS "Downloading XGBoost ${SAPWOOD_XGBOOST_VERSION}'s source distribution")
  file(WRITE ${cache}/requirement.txt
       "xgboost==${SAPWOOD_XGBOOST_VERSION} --hash=sha256:${sdist_sha256}\n")
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps --no-binary xgboost
            --ignore-requires-python --require-hashes -r ${cache}/requirement.txt --dest ${cache}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "XGBoost's source did not download. To build without a network, unpack it "
                        "and pass -DSAPWOOD_XGBOOST_SOURCE=<folder>.")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${cache}/unpacking)
  file(RENAME ${cache}/unpacking/xgboost-${SAPWOOD_XGBOOST_VERSION} ${folder})
endfunction()

if(SAPWOOD_XGBOOST_SOURCE)
  set(source ${SAPWOOD_XGBOOST_SOURCE})
  set(origin ${source})
else()
  set(origin ${sdist_sha256}) # Not its path, so that a cache can be moved.
  set(source ${cache}/xgboost-${SAPWOOD_XGBOOST_VERSION})
  if(NOT EXISTS ${source})
    sapwood_download_xgboost(${source})
  endif()
endif()
if(EXISTS ${source}/cpp_src)
  set(source ${source}/cpp_src)
endif()
set(declaration "")
if(EXISTS ${source}/CMakeLists.txt AND EXISTS ${source}/dmlc-core/include)
  file(STRINGS ${source}/CMakeLists.txt declaration REGEX "^project\\(xgboost")
endif()
if(NOT declaration MATCHES "VERSION ${SAPWOOD_XGBOOST_VERSION}\\)")
  message(FATAL_ERROR "${source} does not hold XGBoost ${SAPWOOD_XGBOOST_VERSION} with its dmlc-core.")
endif()

set(SAPWOOD_HOST_KIND ${SAPWOOD_HOST})
if(SAPWOOD_HOST STREQUAL "auto")
  set(SAPWOOD_HOST_KIND cpu)
  if(SAPWOOD_HAS_NVIDIA_GPU)
    set(SAPWOOD_HOST_KIND cuda)
  endif()
endif()
set(options -DCMAKE_BUILD_TYPE=Release -DKEEP_BUILD_ARTIFACTS_IN_BINARY_DIR=ON
            -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
set(identity ${origin} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION})
if(SAPWOOD_HOST_KIND STREQUAL "cuda")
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
elseif(NOT SAPWOOD_HOST_KIND STREQUAL "cpu")
  message(FATAL_ERROR "SAPWOOD_HOST is `${SAPWOOD_HOST}`. Set it to auto, cpu or cuda.")
elseif("$ENV{_SAPWOOD_QUICK_HOST}") # For CI. Every build of a run must see it, pip's too.
  list(APPEND options -DCMAKE_PROJECT_xgboost_INCLUDE=${CMAKE_CURRENT_LIST_DIR}/QuickHost.cmake)
  list(APPEND identity quick)
endif()

string(SHA256 identity "${identity}")
string(SUBSTRING ${identity} 0 8 identity)
set(host ${cache}/host-${SAPWOOD_HOST_KIND}-${identity})
set(built ${host}/lib/libxgboost.so.${SAPWOOD_XGBOOST_VERSION})
if(NOT EXISTS ${host}/finished)
  message(STATUS "Building a ${SAPWOOD_HOST_KIND} XGBoost in ${host}. This is done once.")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  execute_process(COMMAND ${CMAKE_COMMAND} --fresh -S ${source} -B ${host} -G ${CMAKE_GENERATOR}
                          -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} ${options}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${host} --parallel ${cores}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${host}/finished)
endif()
file(LOCK ${cache} DIRECTORY RELEASE)

# Under the name that the plugin asks the dynamic linker for.
set(SAPWOOD_HOST_LIBRARY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libxgboost.so.3)
configure_file(${built} ${SAPWOOD_HOST_LIBRARY} COPYONLY)
install(PROGRAMS ${SAPWOOD_HOST_LIBRARY} DESTINATION ${SAPWOOD_INSTALL_DIR})
add_library(xgboost_host SHARED IMPORTED GLOBAL)
set_target_properties(xgboost_host PROPERTIES IMPORTED_LOCATION ${SAPWOOD_HOST_LIBRARY}
                                              IMPORTED_SONAME libxgboost.so.3)

add_library(xgboost_headers INTERFACE)
target_include_directories(
  xgboost_headers SYSTEM INTERFACE ${source}/include ${source}/src ${source}/dmlc-core/include
                                   ${host}/dmlc-core/include)
target_compile_definitions(xgboost_headers INTERFACE DMLC_LOG_CUSTOMIZE=1 DMLC_CORE_USE_CMAKE
                                                     _GLIBCXX_USE_CXX11_ABI=1)
