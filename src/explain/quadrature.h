#pragma once

#include <cstdint>
#include <vector>

#include "explain/program.h"

namespace sapwood {

/// The Gauss-Legendre rule on [0, 1], exact for polynomials of degree below 2 * points.
std::vector<QuadraturePoint> GaussLegendre(int points);

/// The fewest points that explain a tree to float rounding, if no path of it has more than this
/// many distinct features. That is half of them on short paths, and far fewer on long ones.
int PointsFor(int features, std::int64_t leaves);

}  // namespace sapwood
