#pragma once

#include <vector>

#include "explain/program.h"

namespace sapwood {

/// The Gauss-Legendre rule on [0, 1], exact for polynomials of degree below 2 * points.
std::vector<QuadraturePoint> GaussLegendre(int points);

}  // namespace sapwood
