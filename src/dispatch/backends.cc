#include "dispatch/backends.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <sstream>

#include "dispatch/module_path.h"
#include "dispatch/settings.h"
#include "runtime/parallel.h"
#include "sapwood/error.h"

namespace sapwood::dispatch {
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
      engine_->UseTeam(runtime::TeamInUse());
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

}  // namespace

Device OpenDevice(DeviceRequest const& request) {
  return WithBackend([&](Backend* backend) {
    Engine const& engine = backend->Open();
    int ordinal = request.ordinal;
    if (int const count = engine.DeviceCount(); ordinal >= count) {
      std::string const visible = "Only " + std::to_string(count) + " GPUs are visible, ";
      if (request.must_exist) {
        throw InvalidInput{visible + "ordinal " + std::to_string(ordinal) + " is invalid."};
      }
      ordinal %= count;
      WarnOnce(request.warn, visible + "setting device ordinal to " + std::to_string(ordinal));
    }
    backend->Check(ordinal);
    return Device{&engine, backend->Name(), ordinal,
                  request.caller_uses_cuda && backend == Backends().data()};
  });
}

bool HasDevices() try {
  return WithBackend([](Backend* backend) { return backend->Open().DeviceCount() > 0; });
} catch (Unsupported const&) {
  return false;
} catch (InvalidInput const&) {
  return true;  // The first call names the misspelt setting.
}

std::string DescribeBackends() {
  std::ostringstream text;
  text << "settings: SAPWOOD_BACKEND=" << BackendSetting()
       << " SAPWOOD_FALLBACK=" << FallbackSetting() << "\n";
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

}  // namespace sapwood::dispatch
