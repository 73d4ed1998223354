#include "dispatch/ledger.h"

#include <map>
#include <mutex>
#include <set>

namespace sapwood::dispatch {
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

}  // namespace

void Count(Operation operation, char const* place) {
  std::lock_guard const lock{TheLedger().mutex};
  ++TheLedger().counts[operation][place];
}

char const* CountsAsJson() {
  std::lock_guard const lock{TheLedger().mutex};
  thread_local std::string json;
  json = "{";
  auto const key = [](std::string const& name) {
    json += (json.back() == '{' ? "\"" : ", \"") + name + "\": ";
  };
  for (auto const& [operation, places] : TheLedger().counts) {
    key(kOperationNames[static_cast<int>(operation)]);
    json += '{';
    for (auto const& [place, count] : places) {
      key(place);
      json += std::to_string(count);
    }
    json += '}';
  }
  return (json += '}').c_str();
}

void WarnOnce(Warn warn, std::string const& message) {
  if (warn == nullptr) return;
  {
    std::lock_guard const lock{TheLedger().mutex};
    if (!TheLedger().warned.insert(message).second) return;
  }
  // Outside the lock, because this calls into Python.
  warn(message);
}

}  // namespace sapwood::dispatch
