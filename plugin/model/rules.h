// The engine is told formulas, never a version. Each version's folder says which its names mean.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "sapwood/scores.h"
#include "sapwood/trainer.h"

namespace sapwood::plugin {

/// What goes with vector leaves.
struct VectorRules {
  bool constraints{true};
  /// Sampling by gradient also reweighs the gradients that only the leaves use.
  bool reweighs_leaf_gradients{true};
  enum Categories : std::uint8_t { kNone, kOneHot, kAsScalarLeaves } categories{kAsScalarLeaves};
};

struct Rules {
  struct KnownLoss {
    Loss::Kind kind;
    /// Where the objective's config has the value of `Loss::parameter`, if it has one.
    char const* section{nullptr};
    char const* parameter{nullptr};
  };
  std::map<std::string_view, KnownLoss> losses;
  /// A name that ends in @ is followed by the value of `Metric::parameter`.
  std::map<std::string_view, Metric::Kind> metrics;
  SplitConventions splits{};
  VectorRules vector_leaves{};
};

Rules const& HostRules();

}  // namespace sapwood::plugin
