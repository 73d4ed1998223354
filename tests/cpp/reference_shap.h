// Shapley values and interaction indices from their definitions, over every set of features.
#pragma once

#include <vector>

#include "reference_model.h"

namespace sapwood::test {

/// In XGBoost's layouts, with the expected value last.
struct ReferenceShap {
  std::vector<double> values;
  std::vector<double> interactions;
};

/// An absent feature sends a row down both sides, by their covers. A tree may use 16 features.
ReferenceShap BruteForce(TestForest const& forest, TestRows const& rows, TreeRange range);

}  // namespace sapwood::test
