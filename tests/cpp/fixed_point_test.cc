// The units that ordinary gradients get. Each further bit doubles the histograms' carries.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "grow/stages.h"
#include "runtime/buffer.h"

namespace sapwood::test {
namespace {

class Units : public testing::Test {
 protected:
  Units() { g_.rules.reg_lambda = g_.rules.min_child_weight = 1; }

  double Uniform() { return (static_cast<double>(bits_()) + 0.5) / 0x1p32; }
  double Normal() { return std::sqrt(-2 * std::log(Uniform())) * std::cos(2 * M_PI * Uniform()); }

  /// Of a model whose probabilities are right.
  Gradient Logistic(double spread) {
    auto const p = static_cast<float>(1 / (1 + std::exp(-spread * Normal())));
    return {p - (Uniform() < p ? 1.0F : 0.0F), std::fmax(p * (1 - p), 1e-16F)};
  }

  /// Returns the bits of the mean gradient or Hessian, whichever has more.
  double MeanBits(std::function<Gradient()> const& draw, Refusal expected = Refusal::kNone) {
    std::vector<Gradient> gradients(rows_);
    double grad = 0;
    double hess = 0;
    for (Gradient& value : gradients) {
      value = draw();
      grad += std::abs(value.grad);
      hess += value.hess;
    }
    Buffer<Gradient> const values{gradients};
    Buffer<Control> const control{std::vector<Control>(1)};
    Buffer<std::uint32_t> const counts{std::vector<std::uint32_t>(kExponentCounts)};
    Buffer<Scale> const scales(1);
    g_.bins.rows = rows_;
    g_.control = control.data();
    CountGradients(g_, values.data(), 1, counts.data());
    ChooseScales(g_, 1, counts.data(), scales.data());
    EXPECT_EQ(control.ToHost()[0].refusal, expected);
    scale_ = scales.ToHost()[0];
    return std::log2(std::fmax(grad / scale_.grad_unit, hess / scale_.hess_unit) / rows_);
  }

  int rows_{1 << 19};
  GrowView g_{};
  Scale scale_{};

 private:
  std::mt19937 bits_{7};
};

TEST_F(Units, OrdinaryGradientsSeldomCarry) {
  EXPECT_LT(MeanBits([&] { return Gradient{static_cast<float>(1e4 * Normal()), 1}; }), 23);
  EXPECT_LT(MeanBits([&] { return Logistic(2); }), 23);
  EXPECT_LT(MeanBits([&] {
              auto const weight = static_cast<float>(0.2 + 3 * Uniform());
              return Gradient{weight * static_cast<float>(Normal()), weight};
            }),
            23);
}

TEST_F(Units, WellFittedRowsAreNoReasonToRefuse) {
  EXPECT_LT(MeanBits([&] { return Logistic(30); }), 26);
  g_.rules.min_child_weight = 0;
  EXPECT_LT(MeanBits([&] { return Logistic(30); }), 27);
  g_.rules.reg_lambda = 0;
  MeanBits([&] { return Logistic(30); });
}

TEST_F(Units, AFewRoundWeightsAreExactInALargeTable) {
  MeanBits([&] { return Gradient{1, Uniform() < 0.01 ? 0.1F : 1}; });
  EXPECT_EQ(std::fmod(0.1F, scale_.hess_unit), 0);
}

TEST_F(Units, SmoothHessiansAreNotWorthKeepingExact) {
  rows_ = 40'000;
  EXPECT_LT(MeanBits([&] { return Logistic(0.5); }), 23);
}

TEST_F(Units, HundredsOfRoundWeightsAreExactInASmallerTable) {
  rows_ = 10'000;
  MeanBits([&] { return Gradient{1, static_cast<float>(std::ceil(300 * Uniform()) / 100)}; });
  EXPECT_EQ(std::fmod(0.01F, scale_.hess_unit), 0);
}

TEST_F(Units, WithoutALeastGainOnlyRelativeSizesCount) {
  g_.rules.conventions.least_gain = 0;
  for (float const size : {1.0F, 0x1p-50F}) {
    MeanBits([&] { return Gradient{size * (Uniform() < 1e-4 ? 0x1p-15F : 1), 1}; });
    EXPECT_LE(scale_.grad_unit, size * 0x1p-32);
  }
  EXPECT_LT(MeanBits([&] { return Logistic(2); }), 23);
  EXPECT_LT(MeanBits([&] { return Logistic(30); }), 26);
  g_.rules.min_child_weight = 0;
  g_.rules.reg_lambda = 1e-3F;
  MeanBits([&] { return Logistic(30); });
  g_.rules.reg_lambda = 0;
  MeanBits([&] { return Logistic(2); });
  MeanBits([&] { return Logistic(30); }, Refusal::kOutOfRange);
}

}  // namespace
}  // namespace sapwood::test
