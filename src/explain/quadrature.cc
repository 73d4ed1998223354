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

// A leaf adds its value times a product of m factors, each linear in t and within [0, 1]. The error
// is linear in each factor, so it is worst for some t^a (1 - t)^b, and of those for t^m. A rule of
// n points misses only that power's even Legendre terms from degree 2n on, each by at most its
// coefficient: (2r + 1) m!^2 / ((m - r)! (m + r + 1)!).
int PointsFor(int features, std::int64_t leaves) {
  double const allowed = 0x1p-24 / static_cast<double>(leaves);
  int const m = features - 1;
  std::vector<double> coefficients(features);
  double ratio = 1.0 / features;
  for (int r = 0; r <= m; ++r) {
    coefficients[r] = (2 * r + 1) * ratio;
    ratio *= static_cast<double>(m - r) / (m + r + 2);
  }
  int points = DivideUp(features, 2);
  for (double error = 0; points > 1; --points) {
    error += coefficients[2 * points - 2];
    if (error > allowed) break;
  }
  return points;
}

}  // namespace sapwood
