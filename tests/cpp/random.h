#pragma once

#include <cstdint>
#include <random>

namespace sapwood::test {

/// The same numbers from every standard library, which its distributions do not promise.
class Random {
 public:
  explicit Random(std::uint32_t seed) : bits_{seed} {}

  int Below(int end) { return static_cast<int>(bits_() % end); }
  bool Chance(double chance) { return Below(1 << 20) < chance * (1 << 20); }
  /// In [low, high), on a grid of 4,096 steps.
  float Between(float low, float high) {
    return low + (high - low) * static_cast<float>(Below(4096)) / 4096;
  }

 private:
  std::mt19937 bits_;
};

}  // namespace sapwood::test
