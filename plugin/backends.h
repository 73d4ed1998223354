// The engine's modules, each opened on first use.
#pragma once

#include <string>

#include "sapwood/engine.h"
#include "xgboost/context.h"

namespace sapwood::plugin {

struct Device {
  Engine const* engine{nullptr};
  char const* backend{nullptr};
  int ordinal{0};
  /// The engine can use XGBoost's device pointers, on XGBoost's stream.
  bool shares_cuda{false};

  bool operator==(Device const& that) const {
    return engine == that.engine && ordinal == that.ordinal;
  }
  bool operator!=(Device const& that) const { return !(*this == that); }
};

/// Throws `Unsupported`, with the cause and the fix, if no backend can serve the booster.
Device OpenDevice(xgboost::Context const* ctx, int ordinal);

/// A line or more for each backend.
std::string DescribeBackends();

}  // namespace sapwood::plugin
