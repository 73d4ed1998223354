// libsapwood.so. It needs nothing from XGBoost, so it loads beside any host or none.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <optional>
#include <string>

#include "plugin/load/attach.h"
#include "plugin/load/refusal.h"
#include "sapwood/c_api.h"

namespace sapwood::load {
namespace {

struct State {
  std::mutex mutex;
  std::optional<Host> host;
  std::optional<Attachment> attached;
  std::string problem;
};

State& TheState() {
  static auto& state = *new State;
  return state;
}

/// Null, or what is wrong. With a null `library` it looks for the host.
char const* Load(void* library) {
  State& state = TheState();
  std::lock_guard const lock{state.mutex};
  try {
    if (state.attached && library != nullptr && Host{library}.Base() != state.host->Base()) {
      throw Refusal{"it is already in another XGBoost, " + state.host->Path() + ". Load only one."};
    }
    if (state.attached) return nullptr;
    state.host = library == nullptr ? Host::Find() : Host{library};
    if (state.host) {
      state.attached = Attach(*state.host);
      return nullptr;
    }
    state.problem =
        "Sapwood found no XGBoost in this process. Load libxgboost.so first, or call SapwoodLoad() "
        "once it is loaded.";
  } catch (Refusal const& refusal) {
    state.problem = std::string{"Sapwood is off, because "} + refusal.what();
  } catch (std::exception const& error) {
    state.problem = std::string{"Sapwood is off: "} + error.what();
  }
  thread_local std::string problem;
  problem = state.problem;
  return problem.c_str();
}

std::optional<Attachment> Attached() {
  std::lock_guard const lock{TheState().mutex};
  return TheState().attached;
}

/// PyPI's `xgboost` is built with CUDA 13, and with an older driver it finds no GPU.
std::string DriverAdvice(Host const& host) {
  if (!host.BuiltWith("CUDA_VERSION", "[13,")) return {};
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* const ask = driver == nullptr ? nullptr : dlsym(driver, "cuDriverGetVersion");
  int cuda = 0;  // 1000 times the major version, and 10 times the minor.
  if (ask == nullptr || reinterpret_cast<int (*)(int*)>(ask)(&cuda) != 0 || cuda >= 13000)
    return {};
  return "driver: older than 580, which this XGBoost needs. Run `pip uninstall xgboost` and `pip "
         "install xgboost-cu12`, and use Sapwood's wheel or build it with CUDA 12.9.\n";
}

/// The Python package names the host itself, and turns the message into a warning.
__attribute__((constructor)) void OnLoad() {
  if (std::getenv("_SAPWOOD_WAIT_FOR_HOST") != nullptr) return;
  char const* problem = Load(nullptr);
  if (problem != nullptr && TheState().host) {
    static_cast<void>(std::fprintf(stderr, "%s\n", problem));
  }
}

}  // namespace
}  // namespace sapwood::load

namespace load = sapwood::load;

char const* SapwoodLoad() { return load::Load(nullptr); }

char const* SapwoodStats() {
  auto const attached = load::Attached();
  return attached ? attached->entry->stats() : "{}";
}

char const* SapwoodInfo() {
  auto& state = load::TheState();
  std::lock_guard const lock{state.mutex};
  thread_local std::string text;
  text = !state.attached ? state.problem + "\n"
                         : "host: " + state.attached->description + "\n" +
                               load::DriverAdvice(*state.host) + state.attached->entry->info();
  return text.c_str();
}

/// For the Python package: `SapwoodLoad` for the library that it opened, and then the plugin.
extern "C" char const* SapwoodPrivateLoad(void* library) { return load::Load(library); }
extern "C" void* SapwoodPrivateModule() {
  auto const attached = load::Attached();
  return attached ? attached->module : nullptr;
}
