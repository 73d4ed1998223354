// What ran where, and telling the user about what did not run on the device.
#pragma once

#include <cstdint>
#include <string>

namespace sapwood::plugin {

enum class Operation : std::uint8_t {
  kTrain,
  kPredict,
  kLeaf,
  kShap,
  kInteractions,
  kBin,
  kGradient,
  kMetric
};

/// `where` is a backend's name, "cpu" or "fallback".
void Count(Operation operation, char const* where);
std::string CountsAsJson();

/// Counts a fallback, and warns or fails as SAPWOOD_FALLBACK says.
void NoteFallback(Operation operation, std::string const& reason);

void WarnOnce(std::string const& message);

}  // namespace sapwood::plugin
