#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>

namespace sapwood::test {

/// Whether each value is within `tolerance` of the expected one, relatively where that is above 1.
/// NaN is close to nothing, and neither is an empty result.
template <typename Found, typename Expected>
testing::AssertionResult Close(Found const& found, Expected const& expected, double tolerance) {
  if (found.size() != expected.size() || found.empty()) {
    return testing::AssertionFailure() << found.size() << " values for " << expected.size();
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    double const wanted = expected[i];
    if (std::abs(found[i] - wanted) / std::fmax(1, std::abs(wanted)) <= tolerance) continue;
    return testing::AssertionFailure() << "value " << i << " is " << found[i] << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

}  // namespace sapwood::test
