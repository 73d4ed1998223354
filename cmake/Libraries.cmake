# All of Sapwood's libraries lie in one folder, where they find each other.
if(SKBUILD)
  set(SAPWOOD_INSTALL_DIR sapwood/lib)
else()
  set(SAPWOOD_INSTALL_DIR lib/sapwood)
endif()

# Makes `target` export its Sapwood* functions alone, so that no copy of an inline function or of a vendor's
# runtime in it can stand in for another library's, and installs it.
function(sapwood_library target)
  set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  # XGBoost keeps pointers into these libraries, so they are never unloaded.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  install(TARGETS ${target} LIBRARY DESTINATION ${SAPWOOD_INSTALL_DIR})
endfunction()
