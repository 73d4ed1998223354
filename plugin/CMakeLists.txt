add_library(sapwood SHARED loader.cc)
target_include_directories(sapwood PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(sapwood PRIVATE SAPWOOD_XGBOOST_VERSION="${SAPWOOD_XGBOOST_VERSION}")
target_link_libraries(sapwood PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
sapwood_library(sapwood)
if(NOT SKBUILD)
  install(FILES ${PROJECT_SOURCE_DIR}/include/sapwood/c_api.h DESTINATION include/sapwood)
endif()

sapwood_join(plugin array_prediction.cc backends.cc bin_pages.cc collective.cc cuts.cc
  device_matrix.cc device_request.cc evaluation.cc host_output.cc install.cc ledger.cc
  losses.cc matrix_cache.cc predictor.cc python_calls.cc quantise.cc resident_scores.cc serve.cc
  shortcuts.cc tables.cc tree_booster.cc trees.cc updater.cc)

# XGBoost's classes differ between its CPU and CUDA builds, so there is a plugin for each.
function(sapwood_plugin kind)
  set(target sapwood_plugin_${kind})
  add_library(${target} MODULE ${plugin} ${ARGN})
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE xgboost_headers xgboost_host OpenMP::OpenMP_CXX
                                          ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O2>)
  # No search path: the plugin must bind to the XGBoost that is loaded, never open another.
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
  sapwood_library(${target})
endfunction()

sapwood_plugin(cpu)
if(SAPWOOD_BUILDS_CUDA)
  sapwood_plugin(cuda cuda_host/bridge.cu)
  target_compile_definitions(sapwood_plugin_cuda PRIVATE XGBOOST_USE_CUDA=1)
  target_compile_options(sapwood_plugin_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-extended-lambda;--expt-relaxed-constexpr;-Xcompiler=-fopenmp>")
  target_include_directories(sapwood_plugin_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
    if(EXISTS ${folder}/cccl)
      target_include_directories(sapwood_plugin_cuda SYSTEM PRIVATE ${folder}/cccl)
    endif()
  endforeach()
endif()
add_subdirectory(explainer)
