#include "plugin/load/attach.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>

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

/// A class for each of the interfaces that the plugin calls or implements.
constexpr std::array kVirtualTables{
    "_ZTVN7xgboost11LearnerImplE",
    "_ZTVN7xgboost3gbm6GBTreeE",
    "_ZTVN7xgboost3obj20SoftmaxMultiClassObjE",
    "_ZTVN7xgboost4data13SimpleDMatrixE",
    "_ZTVN7xgboost4tree17QuantileHistMakerE",
    "_ZTVN7xgboost6metric10EvalROCAUCE",
    "_ZTVN7xgboost9predictor12CPUPredictorE",
};

/// A minor version that there is a plugin for.
struct Series {
  int major;
  int minor;
  /// The words in each virtual table, or 0 if it has none. Equal symbols do not prove that virtual
  /// functions are where the headers say.
  std::array<std::size_t, kVirtualTables.size()> words;
};
constexpr Series kSeries[] = {SAPWOOD_KNOWN_SERIES};  // From cmake/Versions.cmake.

std::string NameOf(Series const& series) {
  return std::to_string(series.major) + "." + std::to_string(series.minor);
}

[[noreturn]] void RefuseLayout(Host const& host, std::string const& what) {
  throw Refusal{
      host.Path() + " differs in its " + what +
      " from the release that Sapwood was built for. Upgrade Sapwood, or run `pip install "
      "--force-reinstall xgboost==" SAPWOOD_XGBOOST_VERSION "`."};
}

[[noreturn]] void RefusePlugin(std::string const& path, std::string const& reason) {
  throw Refusal{path + " did not load (" + reason + "). Reinstall Sapwood."};
}

/// Every symbol that the plugin at `path` needs, from a host that has been checked as far as it can
/// be without running any of its C++.
Symbols Bind(Host const& host, Series const& series, std::string const& path) {
  Names needed;
  try {
    needed = ImportsFromXGBoost(path);
  } catch (BadElf const& error) {
    RefusePlugin(path, error.what());
  }
  for (std::size_t i = 0; i < kVirtualTables.size(); ++i) {
    if (series.words[i] != 0) needed.emplace(kVirtualTables[i]);
  }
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
  for (std::size_t i = 0; i < kVirtualTables.size(); ++i) {
    if (series.words[i] == 0 || symbols[kVirtualTables[i]].bytes == series.words[i] * sizeof(void*))
      continue;
    RefuseLayout(host, Demangled(kVirtualTables[i]));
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
  std::array<int, 3> const found = host.Version();
  auto const [major, minor, patch] = found;
  std::string const version =
      std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(patch);
  Series const* const series = std::find_if(
      std::begin(kSeries), std::end(kSeries),
      [&](Series const& one) { return one.major == found[0] && one.minor == found[1]; });
  if (series == std::end(kSeries)) {
    throw Refusal{host.Path() + " is XGBoost " + version + ", and Sapwood needs " +
                  NameOf(kSeries[0]) + " to " + NameOf(*std::rbegin(kSeries)) +
                  ". Run `pip install 'xgboost~=" SAPWOOD_XGBOOST_VERSION "'`."};
  }
  std::string const kind = host.BuiltWith("USE_CUDA") ? "cuda" : "cpu";
  std::string const path =
      dispatch::BesideThisLibrary("libsapwood_plugin_" + std::to_string(major) + "_" +
                                  std::to_string(minor) + "_" + kind + ".so");
  if (access(path.c_str(), F_OK) != 0)
    RefusePlugin(path, "it is missing, or this build left XGBoost " + NameOf(*series) + " out");
  StandIn const stand_in{Bind(host, *series, path)};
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
