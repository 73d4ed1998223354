// libsapwood.so. It needs nothing from XGBoost, so it loads beside any host or none, and opens the
// plugin proper only once it has checked that the host is the one that was compiled against.
#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string>
#include <vector>

#include "entry.h"
#include "module_path.h"
#include "sapwood/c_api.h"

namespace sapwood::plugin {
namespace {

constexpr char const* kSoname = "libxgboost.so.3";
/// xgboost::Predictor::Create, whose name also shows the string ABI.
constexpr char const* kCxxSymbol =
    "_ZN7xgboost9Predictor6CreateERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEPKNS_"
    "7ContextE";
/// The tag by which XGBoost links its SYCL predictor.
constexpr char const* kSyclSymbol =
    "_ZN7xgboost4sycl9predictor41__dmlc_registry_file_tag_predictor_sycl__Ev";
constexpr char const* kUseOurHost =
    "Use the libxgboost.so that comes with Sapwood, or build XGBoost " SAPWOOD_XGBOOST_VERSION
    " from source with its default options.";

struct State {
  std::mutex mutex;
  Entry const* plugin{nullptr};
  void* module{nullptr};
  std::string host;
  std::string problem;
};

State& TheState() {
  static auto& state = *new State;
  return state;
}

/// The first loaded library that offers XGBoost's C API.
void* FindHost(std::string* path) {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        static_cast<std::vector<std::string>*>(out)->emplace_back(info->dlpi_name);
        return 0;
      },
      &names);
  for (std::string const& name : names) {
    if (name.find("xgboost", name.rfind('/') + 1) == std::string::npos) continue;
    void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr || dlsym(library, "XGBoostVersion") == nullptr) continue;
    *path = name;
    return library;
  }
  return nullptr;
}

std::string VersionOf(void* host) {
  int major = 0;
  int minor = 0;
  int patch = 0;
  reinterpret_cast<void (*)(int*, int*, int*)>(dlsym(host, "XGBoostVersion"))(&major, &minor,
                                                                              &patch);
  return std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(patch);
}

bool BuiltWith(void* host, std::string const& option) {
  char const* info = "";
  reinterpret_cast<int (*)(char const**)>(dlsym(host, "XGBuildInfo"))(&info);
  return std::string{info}.find('"' + option + "\":true") != std::string::npos;
}

/// Returns what is wrong, or nothing.
std::string Attach(State* state) {
  std::string path;
  void* host = FindHost(&path);
  if (host == nullptr) {
    return "Sapwood found no XGBoost in this process. Load libxgboost.so first, or call "
           "SapwoodLoad() once it is loaded.";
  }
  state->host = path;
  std::string const refusal = "Sapwood is off, because " + path;
  if (std::string const version = VersionOf(host); version != SAPWOOD_XGBOOST_VERSION) {
    return refusal + " is XGBoost " + version + " and Sapwood needs " SAPWOOD_XGBOOST_VERSION ". " +
           kUseOurHost;
  }
  if (dlsym(host, kCxxSymbol) == nullptr) {
    return refusal + " hides its C++ symbols, as XGBoost's wheels do. " + kUseOurHost;
  }
  if (BuiltWith(host, "USE_RMM") || dlsym(host, kSyclSymbol) != nullptr) {
    return refusal + " was built with RMM or SYCL, which changes its classes. " + kUseOurHost;
  }
  if (dlopen(kSoname, RTLD_LAZY | RTLD_NOLOAD) != host) {
    return refusal + " is not the library that is loaded as " + kSoname + ". " + kUseOurHost;
  }
  std::string const kind = BuiltWith(host, "USE_CUDA") ? "cuda" : "cpu";
  void* module = dlopen(BesideThisLibrary("libsapwood_plugin_" + kind + ".so").c_str(), RTLD_NOW);
  if (module == nullptr) {
    return refusal + " is a " + kind + " host, and the plugin for one did not load (" + dlerror() +
           "). Rebuild Sapwood with -DSAPWOOD_HOST=" + kind + ".";
  }
  Entry const* plugin =
      reinterpret_cast<decltype(&SapwoodPlugin)>(dlsym(module, "SapwoodPlugin"))();
  plugin->install();
  state->plugin = plugin;
  state->module = module;
  state->host += " (XGBoost " SAPWOOD_XGBOOST_VERSION ", " + kind + " host)";
  return {};
}

Entry const* Attached() {
  State& state = TheState();
  std::lock_guard const lock{state.mutex};
  return state.plugin;
}

/// The Python package asks for quiet, and turns the message into a warning.
__attribute__((constructor)) void OnLoad() {
  char const* problem = SapwoodLoad();
  if (problem != nullptr && !TheState().host.empty() && std::getenv("_SAPWOOD_QUIET") == nullptr) {
    static_cast<void>(std::fprintf(stderr, "%s\n", problem));
  }
}

}  // namespace
}  // namespace sapwood::plugin

char const* SapwoodLoad() {
  auto& state = sapwood::plugin::TheState();
  std::lock_guard const lock{state.mutex};
  if (state.plugin != nullptr) return nullptr;
  thread_local std::string problem;
  try {
    problem = state.problem = sapwood::plugin::Attach(&state);
  } catch (std::exception const& error) {
    problem = state.problem = std::string{"Sapwood is off: "} + error.what();
  }
  return problem.empty() ? nullptr : problem.c_str();
}

char const* SapwoodStats() {
  auto const* plugin = sapwood::plugin::Attached();
  return plugin == nullptr ? "{}" : plugin->stats();
}

char const* SapwoodInfo() {
  auto& state = sapwood::plugin::TheState();
  std::lock_guard const lock{state.mutex};
  thread_local std::string text;
  text = state.plugin == nullptr ? state.problem + "\n"
                                 : "host: " + state.host + "\n" + state.plugin->info();
  return text.c_str();
}

/// For the Python package, once the plugin is attached. See python_calls.cc.
extern "C" void* SapwoodPrivateModule() { return sapwood::plugin::TheState().module; }
