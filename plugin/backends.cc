#include "backends.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <sstream>

#include "ledger.h"
#include "module_path.h"
#include "sapwood/error.h"
#include "settings.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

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
constexpr std::size_t kRealBackends = 2;

std::array<Backend, 4>& Backends() {
  static auto& backends = *new std::array<Backend, 4>{{
      {"cuda", "install the CUDA toolkit, then reinstall Sapwood"},
      {"hip", "install ROCm, then reinstall Sapwood"},
      {"emulator", "reinstall Sapwood"},
      {"emulator64", "reinstall Sapwood"},
  }};
  return backends;
}

Device Choose(Backend* backend, xgboost::Context const* ctx, int ordinal) {
  Engine const& engine = backend->Open();
  if (int const count = engine.DeviceCount(); ordinal >= count) {
    std::string const visible = "Only " + std::to_string(count) + " GPUs are visible, ";
    if (ctx->fail_on_invalid_gpu_id)
      LOG(FATAL) << visible << "ordinal " << ordinal << " is invalid.";
    ordinal %= count;
    WarnOnce(visible + "setting device ordinal to " + std::to_string(ordinal));
  }
  backend->Check(ordinal);
  return {&engine, backend->Name(), ordinal, ctx->IsCUDA() && backend == Backends().data()};
}

}  // namespace

Device OpenDevice(xgboost::Context const* ctx, int ordinal) {
  std::string_view const wanted = BackendSetting();
  for (Backend& backend : Backends()) {
    if (wanted == backend.Name()) return Choose(&backend, ctx, ordinal);
  }
  if (wanted != "auto") {
    LOG(FATAL) << "SAPWOOD_BACKEND is `" << wanted
               << "`. Set it to auto, cuda, hip, emulator, emulator64 or off.";
  }
  std::string problems;
  for (std::size_t i = 0; i < kRealBackends; ++i) {
    try {
      return Choose(&Backends()[i], ctx, ordinal);
    } catch (Unsupported const& problem) {
      problems += (i == 0 ? "" : "; ") + std::string{problem.what()};
    }
  }
  throw Unsupported{"no GPU is usable (" + problems + ")"};
}

std::string DescribeBackends() {
  std::ostringstream text;
  for (Backend& backend : Backends()) {
    text << "backend " << backend.Name() << ": ";
    try {
      Engine const& engine = backend.Open();
      int const count = engine.DeviceCount();
      text << count << (count == 1 ? " device, " : " devices, ") << engine.BytesHeld()
           << " bytes held\n";
      bool const real = &backend < Backends().data() + kRealBackends;
      for (int ordinal = 0; real && ordinal < count; ++ordinal) {
        text << "  device " << ordinal << ": ";
        try {
          text << engine.Describe(ordinal) << "\n";
        } catch (Unsupported const& problem) {
          text << "unusable: " << problem.what() << "\n";
        }
      }
    } catch (Unsupported const& problem) {
      text << "unusable: " << problem.what() << "\n";
    }
  }
  return text.str();
}

}  // namespace sapwood::plugin
