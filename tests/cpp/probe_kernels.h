// Launchers for the engine's device-side templates, which keep GoogleTest from device compilers.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/portable.h"
#include "table/chunk.h"

namespace sapwood::test {

/// x -> scale * x + shift, modulo 2^32. With odd scales no earlier map is ever forgotten.
struct Affine {
  std::uint32_t scale;
  std::uint32_t shift;

  bool operator==(Affine that) const { return scale == that.scale && shift == that.shift; }
};

inline constexpr Affine kUnchanged{1, 0};

/// Associative, but does not commute.
struct Then {
  SAPWOOD_HOST_DEVICE Affine operator()(Affine first, Affine second) const {
    return {second.scale * first.scale, second.scale * first.shift + second.shift};
  }
};

/// The exclusive scan, followed by the total.
std::vector<Affine> ScanInOneBlock(std::vector<Affine> const& values, int threads);
std::vector<Affine> ScanOnDevice(std::vector<Affine> const& values, bool in_place);

/// These skip the first `skip` values, which moves the rest off their alignment.
std::vector<float> SumSegments(std::vector<float> const& values, int skip, int segments,
                               int length);
std::vector<double> MaxSegments(std::vector<double> const& values, int skip, int segments,
                                int length);

std::vector<std::uint32_t> SortInOneBlock(std::vector<std::uint32_t> const& keys, int threads);

/// Writes the chunk as inference kernels see it, row-major, to device memory.
void ReadChunk(Chunk const& chunk, float* out);

}  // namespace sapwood::test
