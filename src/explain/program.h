// Trees compiled for the SHAP kernel. docs/architecture.md derives what it computes.
//
// A tree is its splits in pre-order, and a list of steps over them. A short subtree is one step,
// walked in registers. Each split above those takes three steps, which use a stack in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "forest/forest.h"
#include "runtime/buffer.h"

namespace sapwood {

/// What a row is tested against. It is "alive" at a split if it obeyed all earlier splits on the
/// same feature, which for numbers is to lie in [lower, upper).
struct alignas(16) ShapTest {
  float lower;      ///< For categories, an integer's bits: the words in each set.
  float threshold;  ///< Likewise: where the sets start, alive then right.
  float upper;      ///< NaN if there is no bound.
  std::uint32_t column_and_flags;

  static constexpr int kColumnBits = 24;
  static constexpr std::uint32_t kLeftIsLeaf = 1U << 24;
  static constexpr std::uint32_t kRightIsLeaf = 1U << 25;
  static constexpr std::uint32_t kCategorical = 1U << 26;
  static constexpr std::uint32_t kMissingLeft = 1U << 27;
  static constexpr std::uint32_t kMissingAlive = 1U << 28;
  static constexpr std::uint32_t kOtherAlive = 1U << 29;  ///< For categories beyond the sets.

  [[nodiscard]] SAPWOOD_HOST_DEVICE std::uint32_t Column() const {
    return column_and_flags % (1U << kColumnBits);
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE bool Is(std::uint32_t flags) const {
    return (column_and_flags & flags) == flags;
  }
};

struct alignas(16) ShapWeights {
  float share;         ///< The left child's share of the cover.
  float missing_pull;  ///< alive * (left - share) for a missing value.
  /// Of children that are leaves. With vector leaves, the bits of where their values start.
  float values[2];
};

struct alignas(16) ShapContext {
  float right_share;
  float cover;  ///< The product of the shares on this feature above the split.
  std::uint16_t level;
  std::uint16_t shadows;  ///< The level of the last split on this feature, or its own.
};

/// On the device each split is followed by its factors, one vector per `ShapFactor`.
struct ShapSplit {
  ShapTest test;
  ShapWeights weights;
  ShapContext context;
};

enum ShapFactor : std::uint8_t {
  kTau,
  kKappa,
  kLeftPartner,
  kRightPartner,
  kDeadPartner,
  kPairFactors,
};

enum class ShapForm : std::uint8_t {
  kValues,
  /// Interactions too. Each thread keeps its path in memory, and looks up its pairs' effects.
  kPairs,
  /// The same for a short path, whose partner factors are held in registers: a place for each level
  /// of the stack, then one for each fork of a subtree. Records end with an effect for each place,
  /// or -1.
  kHeldPairs,
};

/// The kernel is compiled for these numbers of quadrature points.
inline constexpr int kMaxPoints = 8;
inline constexpr int kPointChoices[] = {2, 3, 4, 6, kMaxPoints};
/// Long paths that need fewer points than this are too rare for kernels of their own.
inline constexpr int kLeastUnheldPoints = 4;
/// Of the subtrees that a walk with interactions takes in registers.
inline constexpr int kPairHeight = 3;
/// As deep as a tree that needs this many points is likely to be.
SAPWOOD_HOST_DEVICE constexpr int HeldStackLevels(int points) { return 2 * points - kPairHeight; }
SAPWOOD_HOST_DEVICE constexpr int HeldPartners(int points) {
  return HeldStackLevels(points) + kPairHeight - 1;
}
SAPWOOD_HOST_DEVICE constexpr int PartnerWords(int points) {
  return RoundUp(HeldPartners(points), 4);
}

SAPWOOD_HOST_DEVICE constexpr int RecordBytes(int points, ShapForm form) {
  int const factors = form == ShapForm::kValues ? kLeftPartner : kPairFactors;
  int const effects = form == ShapForm::kHeldPairs ? PartnerWords(points) : 0;
  return static_cast<int>(sizeof(ShapSplit) +
                          sizeof(float) * (RoundUp(points, 4) * factors + effects));
}

/// A step is 4 times a split's index, plus one of these.
enum ShapStep : std::uint8_t { kSubtree, kEnter, kCross, kLeave };

struct QuadraturePoint {
  double t;
  double weight;
};

/// Vector leaves are explained this many outputs to a walk.
inline constexpr int kOutputsPerWalk = 4;
inline constexpr int kVectorPoints = 4;

/// The height of the subtrees that fit in registers.
SAPWOOD_HOST_DEVICE constexpr int RegisterHeight(int points, bool vector, bool pairs) {
  if (vector) return 2;
  if (pairs) return kPairHeight;
  return points <= 4 ? 4 : 3;
}

/// The walks that one instance of the kernel serves. A tree that needs more points than a kernel
/// holds is walked several times, since the integral is a sum over points.
struct ShapClass {
  struct Walk {
    std::uint32_t first_step;
    std::uint32_t end_step;
    std::uint32_t splits;
    int output;  ///< 0 with vector leaves.
  };
  int points{0};
  bool vector{false};
  ShapForm form{ShapForm::kValues};
  int stack_levels{0};
  int depth{0};
  std::vector<Walk> walks;  ///< By output; their steps follow each other.
  Buffer<std::uint32_t> steps;
  Buffer<std::byte> records;
};

struct ShapProgram {
  /// On the scoped device. Finished, for every thread, on return.
  ShapProgram(Forest const& forest, TreeRange const& range, bool pairs, int threads);

  bool pairs;
  int columns;
  int outputs;
  /// An effect is one sum of a row and output. There is one per column, then one per pair of
  /// columns that share a path.
  std::int64_t effects{0};
  std::int64_t splits{0};
  std::vector<ShapClass> classes;
  std::vector<float> expected_values;
  std::vector<FeaturePair> column_pairs;  ///< In the order of their effects.
  Buffer<std::uint32_t> sets;             ///< Empty only if no split is categorical.
  Buffer<float> leaf_vectors;             ///< Each padded to a multiple of `kOutputsPerWalk`.
  Buffer<std::int32_t> pair_effects;      ///< Columns x columns; -1 where a pair has no effect.
};

inline constexpr int kMostStepsPerSplit = 3;

/// The kernel reads this far past the last record to warm the cache.
inline constexpr std::size_t kRecordsPadding = 4096;

/// Where one walk of one tree starts in each of the program's arrays.
struct WalkPlace {
  std::uint32_t record;
  std::uint32_t split;
  std::uint32_t point;
  std::uint32_t tree_step;  ///< Among all trees' steps.
  std::uint32_t step;       ///< Among the class's.
  std::uint32_t step_count;
  std::uint32_t set;
  std::uint32_t leaf_value;
};

struct RawSplit;

/// In device memory.
struct RecordSource {
  WalkPlace const* walks;
  RawSplit const* splits;
  std::uint32_t const* sets;
  std::uint32_t const* tree_steps;
  std::int32_t const* pair_effects;
  std::int64_t columns;
  QuadraturePoint const* rules;
  std::uint32_t walk_count;
  std::int64_t count;
};

/// Queues the kernel that fills in a class's records and steps.
void WriteRecords(RecordSource const& from, ShapClass const& out);

}  // namespace sapwood
