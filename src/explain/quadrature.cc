#include "explain/quadrature.h"

#include <cmath>

namespace sapwood {

std::vector<QuadraturePoint> GaussLegendre(int points) {
  constexpr int kNewtonSteps = 8;  // The first guess is close, and each step doubles the digits.
  std::vector<QuadraturePoint> rule;
  rule.reserve(points);
  for (int root = 0; root < points; ++root) {
    double x = std::cos(M_PI * (4 * root + 3) / (4 * points + 2));
    double slope = 1;
    for (int step = 0; step < kNewtonSteps; ++step) {
      double value = 1;
      slope = 0;
      double earlier = 0;
      for (int n = 1; n <= points; ++n) {
        double const next = ((2 * n - 1) * x * value - (n - 1) * earlier) / n;
        slope = n * value + x * slope;
        earlier = value;
        value = next;
      }
      x -= value / slope;
    }
    rule.push_back({(1 - x) / 2, 1 / ((1 - x * x) * slope * slope)});
  }
  return rule;
}

}  // namespace sapwood
