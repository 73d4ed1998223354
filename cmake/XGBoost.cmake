# XGBoost's source distributions, for their headers. They are kept in a cache outside the build folder.
#
# Sets `cache`, and SAPWOOD_SERIES to the minor versions to build for, as in 3_4. For each it defines
# the target xgboost_headers_<series>, and sets source_<series>, origin_<series> and what follows.
set(known_series "")
set(known_versions "")
macro(sapwood_series version sha256)
  string(REGEX REPLACE "^([0-9]+)\\.([0-9]+).*" "\\1_\\2" series ${version})
  cmake_parse_arguments(own "" "" "FOLDERS;WORDS" ${ARGN})
  list(APPEND known_series ${series})
  list(APPEND known_versions ${version})
  set(version_${series} ${version})
  set(sha256_${series} ${sha256})
  set(folders_${series} ${own_FOLDERS})
  set(words_${series} ${own_WORDS})
endmacro()
if(NOT _SAPWOOD_VERSIONS) # scripts/try-xgboost has its own.
  set(_SAPWOOD_VERSIONS Versions)
endif()
include(${_SAPWOOD_VERSIONS})
list(JOIN known_versions ", " known_versions)

if(DEFINED ENV{SAPWOOD_CACHE_DIR})
  set(cache $ENV{SAPWOOD_CACHE_DIR})
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(cache $ENV{XDG_CACHE_HOME}/sapwood)
else()
  set(cache $ENV{HOME}/.cache/sapwood)
endif()
file(MAKE_DIRECTORY ${cache})
file(LOCK ${cache} DIRECTORY)

# pip would compile some of these versions merely to download them, so unearth does it.
function(sapwood_download_xgboost version sha256 folder)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  message(STATUS "Downloading XGBoost ${version}'s source distribution")
  set(client ${cache}/unearth-${Python_VERSION})
  set(failed 0)
  if(NOT EXISTS ${client}/unearth)
    execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --target ${client} "unearth~=0.19.0"
                    RESULT_VARIABLE failed)
  endif()
  file(REMOVE_RECURSE ${cache}/unpacking)
  if(NOT failed)
    execute_process(
      COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${client}
              ${Python_EXECUTABLE} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/download.py
              xgboost==${version} ${cache}/unpacking ${sha256}
      RESULT_VARIABLE failed)
  endif()
  if(failed)
    message(FATAL_ERROR "XGBoost's source did not download. To build without a network, unpack it "
                        "and pass -DSAPWOOD_XGBOOST_SOURCE=<folder>.")
  endif()
  file(RENAME ${cache}/unpacking ${folder})
endfunction()

set(sources ${SAPWOOD_XGBOOST_SOURCE})
if(NOT sources)
  set(wanted ${known_series})
  if(SAPWOOD_XGBOOST_VERSIONS)
    string(REPLACE . _ wanted "${SAPWOOD_XGBOOST_VERSIONS}")
  endif()
  foreach(series IN LISTS wanted)
    if(NOT series IN_LIST known_series)
      message(FATAL_ERROR "SAPWOOD_XGBOOST_VERSIONS is `${SAPWOOD_XGBOOST_VERSIONS}`. List some of the "
                          "minor versions of ${known_versions}, as in `3.4;3.5`.")
    endif()
    set(source ${cache}/xgboost-${version_${series}})
    if(NOT EXISTS ${source})
      sapwood_download_xgboost(${version_${series}} ${sha256_${series}} ${source})
    endif()
    list(APPEND sources ${source})
  endforeach()
endif()
file(LOCK ${cache} DIRECTORY RELEASE)

set(SAPWOOD_SERIES "")
foreach(source IN LISTS sources)
  if(EXISTS ${source}/cpp_src)
    set(source ${source}/cpp_src)
  endif()
  set(declaration "")
  if(EXISTS ${source}/CMakeLists.txt AND EXISTS ${source}/dmlc-core/include)
    file(STRINGS ${source}/CMakeLists.txt declaration REGEX "^project\\(xgboost")
  endif()
  string(REGEX REPLACE ".*VERSION ([0-9]+)\\.([0-9]+).*" "\\1_\\2" series "${declaration}")
  if(NOT series IN_LIST known_series OR NOT declaration MATCHES "VERSION ${version_${series}}\\)")
    message(FATAL_ERROR "${source} holds none of XGBoost ${known_versions} with its dmlc-core.")
  endif()
  list(APPEND SAPWOOD_SERIES ${series})
  set(source_${series} ${source})
  set(origin_${series} ${sha256_${series}}) # Not its path, so that a cache can be moved.
  if(SAPWOOD_XGBOOST_SOURCE)
    set(origin_${series} ${source})
  endif()
  add_library(xgboost_headers_${series} INTERFACE)
  target_include_directories(xgboost_headers_${series} SYSTEM INTERFACE ${source}/include
                             ${source}/src ${source}/dmlc-core/include)
  target_compile_definitions(xgboost_headers_${series} INTERFACE DMLC_LOG_CUSTOMIZE=1
                                                                 _GLIBCXX_USE_CXX11_ABI=1)
endforeach()
