set(loader attach.cc elf_file.cc host.cc loader.cc stand_in.cc symbols.cc)
list(TRANSFORM loader PREPEND plugin/load/)
sapwood_join(loader ${loader})
add_library(sapwood SHARED ${loader})
target_include_directories(sapwood PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .. ../src)
target_compile_definitions(sapwood PRIVATE SAPWOOD_XGBOOST_SERIES="${SAPWOOD_XGBOOST_SERIES}"
                                           SAPWOOD_XGBOOST_VERSION="${SAPWOOD_XGBOOST_VERSION}")
target_link_libraries(sapwood PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
sapwood_library(sapwood)
if(NOT SKBUILD)
  install(FILES ${PROJECT_SOURCE_DIR}/include/sapwood/c_api.h DESTINATION include/sapwood)
endif()

set(plugin
  booster/adoption.cc booster/collective.cc booster/growth.cc booster/held_margins.cc
  booster/inference.cc booster/serving.cc booster/tree_booster.cc
  data/bin_pages.cc data/cuts.cc data/device_matrix.cc data/tables.cc
  internals/arrays.cc internals/device_request.cc internals/handover.cc internals/layout_check.cc
  internals/tree_fields.cc
  model/host_output.cc model/losses.cc model/trees.cc
  python/array_prediction.cc python/calls.cc python/quantise.cc python/evaluation.cc
  v3_4/install.cc v3_4/predictor.cc v3_4/rules.cc)
list(TRANSFORM plugin PREPEND plugin/)
sapwood_join(plugin ${plugin})

# Only its name counts: see load/stand_in.h.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(sapwood_host SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(sapwood_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(sapwood_plugin_headers INTERFACE)
target_include_directories(sapwood_plugin_headers INTERFACE ..)
target_link_libraries(sapwood_plugin_headers INTERFACE sapwood_headers xgboost_headers)

# XGBoost's classes differ between its CPU and CUDA builds, so there is a plugin for each.
function(sapwood_plugin kind)
  set(target sapwood_plugin_${kind})
  add_library(${target} MODULE ${plugin} ${ARGN})
  target_link_libraries(${target} PRIVATE sapwood_plugin_headers sapwood_dispatch OpenMP::OpenMP_CXX
                        -Wl,--push-state,--no-as-needed sapwood_host -Wl,--pop-state)
  target_compile_options(${target} PRIVATE -O2)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  sapwood_library(${target})
endfunction()

sapwood_plugin(cpu internals/no_bridge.cc)
if(SAPWOOD_BUILDS_CUDA)
  add_library(sapwood_bridge OBJECT internals/bridge.cu)
  target_link_libraries(sapwood_bridge PRIVATE sapwood_plugin_headers)
  target_compile_definitions(sapwood_bridge PRIVATE XGBOOST_USE_CUDA=1)
  target_compile_options(sapwood_bridge PRIVATE --expt-extended-lambda --expt-relaxed-constexpr
                                                -Xcompiler=-fopenmp)
  set_target_properties(sapwood_bridge PROPERTIES CUDA_ARCHITECTURES 75-virtual) # It has no kernel.
  sapwood_plugin(cuda $<TARGET_OBJECTS:sapwood_bridge>)
  target_link_libraries(sapwood_plugin_cuda PRIVATE CUDA::cudart_static)
else()
  sapwood_plugin(cuda internals/no_bridge.cc)
endif()
foreach(header cuda_fp16.h cuda_runtime.h cuda_runtime_api.h cuda/std/variant)
  file(CONFIGURE OUTPUT toolkit/${header} CONTENT "#include \"plugin/internals/toolkit_names.h\"\n")
endforeach()
target_include_directories(sapwood_plugin_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/toolkit)
target_compile_definitions(sapwood_plugin_cuda PRIVATE XGBOOST_USE_CUDA=1)
