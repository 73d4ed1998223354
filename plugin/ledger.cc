#include "ledger.h"

#include <map>
#include <mutex>
#include <set>

#include "settings.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

struct Ledger {
  std::mutex mutex;
  std::map<Operation, std::map<std::string, std::int64_t>> counts;
  std::set<std::string> warned;
};

Ledger& TheLedger() {
  static auto& ledger = *new Ledger;
  return ledger;
}

char const* NameOf(Operation operation) {
  constexpr char const* kNames[] = {"train",        "predict", "leaf",     "shap",
                                    "interactions", "bin",     "gradient", "metric"};
  return kNames[static_cast<int>(operation)];
}

}  // namespace

void Count(Operation operation, char const* where) {
  std::lock_guard const lock{TheLedger().mutex};
  ++TheLedger().counts[operation][where];
}

std::string CountsAsJson() {
  std::lock_guard const lock{TheLedger().mutex};
  std::string json = "{";
  auto const key = [&json](std::string const& name) {
    json += (json.back() == '{' ? "\"" : ", \"") + name + "\": ";
  };
  for (auto const& [operation, places] : TheLedger().counts) {
    key(NameOf(operation));
    json += '{';
    for (auto const& [where, count] : places) {
      key(where);
      json += std::to_string(count);
    }
    json += '}';
  }
  return json + '}';
}

void NoteFallback(Operation operation, std::string const& reason) {
  std::string_view const policy = FallbackSetting();
  if (policy == "error") {
    LOG(FATAL) << "Sapwood cannot run `" << NameOf(operation) << "` on the GPU: " << reason
               << ". XGBoost's own code would take over, but SAPWOOD_FALLBACK is `error`.";
  }
  if (policy != "warn" && policy != "silent") {
    LOG(FATAL) << "SAPWOOD_FALLBACK is `" << policy << "`. Set it to warn, silent or error.";
  }
  Count(operation, "fallback");
  if (policy == "warn") WarnOnce("Sapwood falls back to XGBoost's own code: " + reason + ".");
}

void WarnOnce(std::string const& message) {
  {
    std::lock_guard const lock{TheLedger().mutex};
    if (!TheLedger().warned.insert(message).second) return;
  }
  // Outside the lock, because this calls into Python.
  LOG(WARNING) << message;
}

}  // namespace sapwood::plugin
