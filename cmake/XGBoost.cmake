# XGBoost's source distribution, for its headers. It is kept in a cache outside the build folder.
#
# Defines the target xgboost_headers, and sets `source`, `origin` and `cache` for Host.cmake.
set(SAPWOOD_XGBOOST_SERIES 3.4)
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

file(LOCK ${cache} DIRECTORY RELEASE)

add_library(xgboost_headers INTERFACE)
target_include_directories(xgboost_headers SYSTEM INTERFACE ${source}/include ${source}/src
                                                            ${source}/dmlc-core/include)
target_compile_definitions(xgboost_headers INTERFACE DMLC_LOG_CUSTOMIZE=1 _GLIBCXX_USE_CXX11_ABI=1)
