#include "plugin/load/attach.h"

#include <dlfcn.h>

#include "dispatch/module_path.h"
#include "plugin/load/elf_file.h"
#include "plugin/load/refusal.h"
#include "plugin/load/stand_in.h"
#include "plugin/load/symbols.h"

namespace sapwood::load {
namespace {

/// The tag by which XGBoost links its SYCL predictor.
constexpr char const* kSyclTag =
    "_ZN7xgboost4sycl9predictor41__dmlc_registry_file_tag_predictor_sycl__Ev";

/// A class for each of the interfaces that the plugin calls or implements, and the words in its
/// table of virtual functions. Equal symbols do not prove that those are where the headers say.
struct VirtualTable {
  char const* name;
  std::size_t words;
};
constexpr VirtualTable kVirtualTables[] = {
    {"_ZTVN7xgboost11LearnerImplE", 49},
    {"_ZTVN7xgboost3gbm6GBTreeE", 28},
    {"_ZTVN7xgboost3obj20SoftmaxMultiClassObjE", 16},
    {"_ZTVN7xgboost4data13SimpleDMatrixE", 20},
    {"_ZTVN7xgboost4tree17QuantileHistMakerE", 10},
    {"_ZTVN7xgboost6metric10EvalROCAUCE", 10},
    {"_ZTVN7xgboost9predictor12CPUPredictorE", 12},
};

[[noreturn]] void RefuseLayout(Host const& host, std::string const& what) {
  throw Refusal{host.Path() + " differs from XGBoost " SAPWOOD_XGBOOST_VERSION " in its " + what +
                ". Upgrade Sapwood, or run `pip install --force-reinstall "
                "xgboost==" SAPWOOD_XGBOOST_VERSION "`."};
}

[[noreturn]] void RefusePlugin(std::string const& path, std::string const& reason) {
  throw Refusal{path + " did not load (" + reason + "). Reinstall Sapwood."};
}

/// Every symbol that the plugin at `path` needs, from a host that has been checked as far as it can
/// be without running any of its C++.
Symbols Bind(Host const& host, std::string const& path) {
  Names needed;
  try {
    needed = ImportsFromXGBoost(path);
  } catch (BadElf const& error) {
    RefusePlugin(path, error.what());
  }
  for (VirtualTable const& table : kVirtualTables) needed.emplace(table.name);
  Names wanted = needed;
  wanted.emplace(kSyclTag);
  Symbols symbols = Locate(host, wanted);
  if (host.BuiltWith("USE_RMM") || symbols.count(kSyclTag) != 0) {
    throw Refusal{host.Path() + " was built with RMM or SYCL, which changes its classes." +
                  kUseAnOfficialBuild};
  }
  for (std::string const& name : needed) {
    if (symbols.count(name) != 0) continue;
    throw Refusal{host.Path() + " lacks the symbol `" + Demangled(name) + "`." +
                  kUseAnOfficialBuild};
  }
  for (auto const& [name, words] : kVirtualTables) {
    if (symbols[name].bytes != words * sizeof(void*)) RefuseLayout(host, Demangled(name));
  }
  // The dynamic linker would bind the plugin to such a library first.
  if (void* const global = dlsym(RTLD_DEFAULT, "XGBuildInfo");
      global != nullptr && !host.Holds(global)) {
    throw Refusal{"this process has another XGBoost besides " + host.Path() + ". Load only one."};
  }
  return symbols;
}

}  // namespace

Attachment Attach(Host const& host) {
  auto const [major, minor, patch] = host.Version();
  std::string const series = std::to_string(major) + "." + std::to_string(minor);
  std::string const version = series + "." + std::to_string(patch);
  if (series != SAPWOOD_XGBOOST_SERIES) {
    throw Refusal{host.Path() + " is XGBoost " + version +
                  ", and Sapwood needs " SAPWOOD_XGBOOST_SERIES
                  ". Run `pip install 'xgboost~=" SAPWOOD_XGBOOST_VERSION "'`."};
  }
  std::string const kind = host.BuiltWith("USE_CUDA") ? "cuda" : "cpu";
  std::string const path = dispatch::BesideThisLibrary("libsapwood_plugin_" + kind + ".so");
  StandIn const stand_in{Bind(host, path)};
  void* const module = dlopen(path.c_str(), RTLD_NOW);
  if (module == nullptr) RefusePlugin(path, dlerror());
  auto const open = reinterpret_cast<decltype(&SapwoodPlugin)>(dlsym(module, "SapwoodPlugin"));
  if (open == nullptr) RefusePlugin(path, dlerror());
  plugin::Entry const* const entry = open();
  if (char const* const mismatch = entry->find_mismatch()) RefuseLayout(host, mismatch);
  entry->install(reinterpret_cast<runtime::StartTeam>(host.Imported("GOMP_parallel")));
  return {module, entry, host.Path() + " (XGBoost " + version + ", " + kind + " host)"};
}

}  // namespace sapwood::load
