sapwood_join(loader load/attach.cc load/elf_file.cc load/host.cc load/loader.cc load/stand_in.cc
  load/symbols.cc)
add_library(sapwood SHARED ${loader})
target_include_directories(sapwood PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE . ../src)
target_compile_definitions(sapwood PRIVATE SAPWOOD_XGBOOST_SERIES="${SAPWOOD_XGBOOST_SERIES}"
                                           SAPWOOD_XGBOOST_VERSION="${SAPWOOD_XGBOOST_VERSION}")
target_link_libraries(sapwood PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
sapwood_library(sapwood)
if(NOT SKBUILD)
  install(FILES ${PROJECT_SOURCE_DIR}/include/sapwood/c_api.h DESTINATION include/sapwood)
endif()

sapwood_join(plugin adoption.cc array_prediction.cc backends.cc bin_pages.cc collective.cc cuts.cc
  device_matrix.cc device_request.cc evaluation.cc host_output.cc install.cc layout_check.cc
  ledger.cc  losses.cc matrix_cache.cc predictor.cc python_calls.cc quantise.cc resident_scores.cc serve.cc
  shortcuts.cc tables.cc tree_booster.cc trees.cc updater.cc)

# Only its name counts: see load/stand_in.h.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(sapwood_host SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(sapwood_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(sapwood_plugin_headers INTERFACE)
target_include_directories(sapwood_plugin_headers INTERFACE .)
target_link_libraries(sapwood_plugin_headers INTERFACE sapwood_headers xgboost_headers)

# XGBoost's classes differ between its CPU and CUDA builds, so there is a plugin for each.
function(sapwood_plugin kind)
  set(target sapwood_plugin_${kind})
  add_library(${target} MODULE ${plugin} ../src/runtime/parallel.cc ${ARGN})
  target_link_libraries(${target} PRIVATE sapwood_plugin_headers OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
                        -Wl,--push-state,--no-as-needed sapwood_host -Wl,--pop-state)
  target_compile_options(${target} PRIVATE -O2)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
  sapwood_library(${target})
endfunction()

sapwood_plugin(cpu cuda_host/no_bridge.cc)
if(SAPWOOD_BUILDS_CUDA)
  add_library(sapwood_bridge OBJECT cuda_host/bridge.cu)
  target_link_libraries(sapwood_bridge PRIVATE sapwood_plugin_headers)
  target_compile_definitions(sapwood_bridge PRIVATE XGBOOST_USE_CUDA=1)
  target_compile_options(sapwood_bridge PRIVATE --expt-extended-lambda --expt-relaxed-constexpr
                                                -Xcompiler=-fopenmp)
  set_target_properties(sapwood_bridge PROPERTIES CUDA_ARCHITECTURES 75-virtual) # It has no kernel.
  sapwood_plugin(cuda $<TARGET_OBJECTS:sapwood_bridge>)
  target_link_libraries(sapwood_plugin_cuda PRIVATE CUDA::cudart_static)
else()
  sapwood_plugin(cuda cuda_host/no_bridge.cc)
endif()
foreach(header cuda_fp16.h cuda_runtime.h cuda_runtime_api.h cuda/std/variant)
  file(CONFIGURE OUTPUT toolkit/${header} CONTENT "#include \"cuda_host/toolkit_names.h\"\n")
endforeach()
target_include_directories(sapwood_plugin_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/toolkit)
target_compile_definitions(sapwood_plugin_cuda PRIVATE XGBOOST_USE_CUDA=1)
add_subdirectory(explainer)
