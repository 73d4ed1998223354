// The engine's modules, each opened on first use. Nothing here knows of XGBoost.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <string>

#include "module_path.h"
#include "sapwood/engine.h"
#include "sapwood/error.h"
#include "settings.h"

namespace sapwood::plugin {

class Backend {
 public:
  Backend(char const* name, char const* to_build) : name_{name}, to_build_{to_build} {}

  [[nodiscard]] char const* Name() const { return name_; }

  /// Throws `Unsupported` if the module is missing or will not load.
  Engine const& Open() {
    std::lock_guard const lock{mutex_};
    if (engine_ == nullptr && problem_.empty()) Load();
    if (engine_ == nullptr) throw Unsupported{problem_};
    return *engine_;
  }

  /// Throws `Unsupported` if the device cannot run this build.
  void Check(int ordinal) {
    std::lock_guard const lock{mutex_};
    if (checked_.count(ordinal) != 0) return;
    static_cast<void>(engine_->Describe(ordinal));
    checked_.insert(ordinal);
  }

 private:
  void Load() {
    std::string const path = BesideThisLibrary(std::string{"libsapwood_"} + name_ + ".so");
    if (access(path.c_str(), F_OK) != 0) {
      problem_ = std::string{"the "} + name_ + " backend was not built: " + to_build_;
    } else if (void* module = dlopen(path.c_str(), RTLD_NOW); module == nullptr) {
      problem_ = std::string{"the "} + name_ + " backend did not load (" + dlerror() +
                 "): install the runtime that it was built for, or rebuild Sapwood here";
    } else {
      engine_ = reinterpret_cast<decltype(&SapwoodEngine)>(dlsym(module, "SapwoodEngine"))();
    }
  }

  char const* name_;
  char const* to_build_;
  std::mutex mutex_;
  Engine const* engine_{nullptr};
  std::string problem_;
  std::set<int> checked_;
};

/// `auto` tries this many, in order.
inline constexpr std::size_t kRealBackends = 2;

inline std::array<Backend, 4>& Backends() {
  static auto& backends = *new std::array<Backend, 4>{{
      {"cuda", "install the CUDA toolkit, then reinstall Sapwood"},
      {"hip", "install ROCm, then reinstall Sapwood"},
      {"emulator", "reinstall Sapwood"},
      {"emulator64", "reinstall Sapwood"},
  }};
  return backends;
}

/// Returns `open(backend)` for the backend that SAPWOOD_BACKEND names, or for the first real one
/// for which that does not throw `Unsupported`.
template <typename Open>
auto WithBackend(Open open) {
  std::string const wanted{BackendSetting()};
  for (Backend& backend : Backends()) {
    if (wanted == backend.Name()) return open(&backend);
  }
  if (wanted != "auto") {
    throw InvalidInput{"SAPWOOD_BACKEND is `" + wanted +
                       "`. Set it to auto, cuda, hip, emulator, emulator64 or off."};
  }
  std::string problems;
  for (std::size_t i = 0; i < kRealBackends; ++i) {
    try {
      return open(&Backends()[i]);
    } catch (Unsupported const& problem) {
      problems += (i == 0 ? "" : "; ") + std::string{problem.what()};
    }
  }
  throw Unsupported{"no GPU is usable (" + problems + ")"};
}

}  // namespace sapwood::plugin
