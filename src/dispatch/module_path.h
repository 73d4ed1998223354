#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string>

namespace sapwood::dispatch {

/// The path of the file `name` in the folder of the library that this is compiled into.
inline std::string BesideThisLibrary(std::string const& name) {
  // Found once: the library may have been opened by a relative path, and the directory may change.
  static std::string const folder = [] {
    static char const anchor = 0;
    Dl_info info{};
    dladdr(&anchor, &info);
    char* real = realpath(info.dli_fname, nullptr);
    std::string const path = real != nullptr ? real : info.dli_fname;
    free(real);
    return path.substr(0, path.rfind('/') + 1);
  }();
  return folder + name;
}

}  // namespace sapwood::dispatch
