# All of Sapwood's libraries lie in one folder, where they find each other.
if(SKBUILD)
  set(SAPWOOD_INSTALL_DIR sapwood/lib)
else()
  set(SAPWOOD_INSTALL_DIR lib/sapwood)
endif()

# Makes `target` export its Sapwood* functions alone, so that no copy of an inline function or of a vendor's
# runtime in it can stand in for another library's, and installs it. Another script may follow.
function(sapwood_library target)
  list(APPEND ARGN exports.map)
  list(GET ARGN 0 script)
  set(script ${PROJECT_SOURCE_DIR}/cmake/${script})
  # XGBoost keeps pointers into these libraries, so they are never unloaded.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  install(TARGETS ${target} LIBRARY DESTINATION ${SAPWOOD_INSTALL_DIR})
endfunction()

# Headers take most of a source's time to compile, so sources are compiled several at a time, and
# their file-local names must differ. This writes one that includes those that follow, which must be
# on the include path, and sets `name` to it. It holds no absolute path, so that ccache can share it.
#
# CMake gives a file one language per folder, so for the emulator kernels get a copy that adds `.cc`.
function(sapwood_join name)
  cmake_path(GET ARGV1 EXTENSION suffix)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"  // NOLINT\n")
  string(JOIN "" text ${ARGN})
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${name}${suffix})
  file(CONFIGURE OUTPUT ${path} CONTENT "${text}" @ONLY)
  if(suffix STREQUAL ".cu")
    file(CONFIGURE OUTPUT ${path}.cc CONTENT "${text}" @ONLY)
  endif()
  set(${name} ${path} PARENT_SCOPE)
endfunction()
