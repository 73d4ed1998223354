// What ran where, and what the user has been told.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace sapwood::dispatch {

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
inline constexpr std::array kOperationNames{"train",        "predict", "leaf",     "shap",
                                            "interactions", "bin",     "gradient", "metric"};

/// The place of work that a booster on a GPU leaves to XGBoost by design, which is no fallback: the
/// gradients of a loss that has no kernel, say.
inline constexpr char const* kByXGBoost = "xgboost";

/// `place` is a backend's name, "cpu", "fallback" or `kByXGBoost`.
void Count(Operation operation, char const* place);
/// Valid until this thread's next call.
char const* CountsAsJson();

/// Shows a warning, in the caller's own way.
using Warn = void (*)(std::string const& message);
void WarnOnce(Warn warn, std::string const& message);

}  // namespace sapwood::dispatch
