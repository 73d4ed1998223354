// One row's walk over every split of some trees. All lanes are at the same split, so nothing
// diverges. With vectors over the quadrature points, at a split on feature i:
//
//   u = alive (goes_left - share);  a = share + u tau
//   L = visit(left, G a);  R = visit(right, G (1 - a))
//   e = u kappa G (L - R);  phi[i] += sum(e);  pair[i, j] += sum(e partner[j])
//   return R + a (L - R)
#pragma once

#include "explain/heading.h"
#include "explain/kernels.h"
#include "runtime/kernel.cuh"

namespace sapwood {

/// Shared memory starts with the number of the block's item.
inline constexpr std::uint32_t kShapItemBytes = 16;

enum class ShapMode : std::uint8_t {
  kTiled,      ///< Values, with the row and its sums in shared memory. No categories.
  kWide,       ///< Values, with both in device memory.
  kPairs,      ///< Values and interactions, with both in device memory.
  kHeldPairs,  ///< The same, for `ShapForm::kHeldPairs`.
};

/// The latest split on one level of the path.
struct alignas(8) PathEntry {
  /// Where the partner factors lie, in `Words4`s, times 2, plus 1 if the row is alive.
  std::uint32_t factors;
  /// Negative while a deeper split on the same feature shadows this one.
  std::int32_t column;
};

template <int kPoints, int kOutputs, ShapMode kMode>
class ShapWalker {
 public:
  static constexpr bool kHeld = kMode == ShapMode::kHeldPairs;
  static constexpr bool kPairs = kHeld || kMode == ShapMode::kPairs;
  static constexpr int kQuads = DivideUp(kPoints, 4);
  static constexpr int kQuadsPerLevel = kQuads * (1 + kOutputs);

  /// The thread's own memory. On the stack and the path, its entries are `kShapRows` apart.
  struct Places {
    float const* values;
    float* sums;
    Words4* stack;
    PathEntry* path;
    int first_output;
  };

  SAPWOOD_DEVICE ShapWalker(ShapWork const& work, Places const& places)
      : work_{work}, at_{places} {}

  SAPWOOD_DEVICE void Run(std::uint32_t first_step, std::uint32_t end_step) {
    if constexpr (kMode == ShapMode::kTiled) {
      for (int c = 0; c < work_.columns; ++c) {
        InTile(c)[0] = *InMemory(at_.values, c);
        InTile(c)[kShapRows] = 0;
      }
    }
    RunSteps(first_step, end_step);
    if constexpr (kMode == ShapMode::kTiled) {
      for (int c = 0; c < work_.columns; ++c) AddToOwn(InMemory(at_.sums, c), InTile(c)[kShapRows]);
    }
  }

 private:
  SAPWOOD_DEVICE void RunSteps(std::uint32_t first_step, std::uint32_t end_step) {
    Vec above = Splat(1);
    Values below{};
    Words4* frame = at_.stack;
    std::uint32_t warmed = 0;
    std::uint32_t next = work_.steps[first_step];
    for (std::uint32_t i = first_step; i < end_step; ++i) {
      std::uint32_t const step = next;
      next = work_.steps[Min(i + 1, end_step - 1)];
      cursor_ = work_.records + std::uint64_t{step >> 2} * kRecordBytes;
      if (frame == at_.stack) above = Splat(1);
      if constexpr (kDescendsAtEachStep) {
        auto const* split = reinterpret_cast<ShapSplit const*>(cursor_);
        Descend<kOnStack>(split, split->test, Test(split->test, split->weights),
                          step % 4 == kEnter ? 0 : 1);
      }
      if (step % 4 == kSubtree) {
        std::uint32_t const ahead = Warm();
        below = Visit<RegisterHeight(kPoints, kOutputs > 1, kPairs)>(above);
        warmed |= ahead;
      } else {
        StackStep(step % 4, &above, &below, &frame);
      }
    }
    // Never true. It keeps the loads that warm the cache from being optimised away.
    if (warmed == 1 && end_step == 0) at_.sums[0] = 0;
  }

  static constexpr int kRecordBytes = RecordBytes(
      kPoints, kHeld ? ShapForm::kHeldPairs : (kPairs ? ShapForm::kPairs : ShapForm::kValues));
  /// If one branch changes the held partners, AMD's compiler keeps two copies of them, and this
  /// many would spill. So every step writes its own level's place, which no step at that level
  /// reads.
  static constexpr bool kDescendsAtEachStep = kHeld && kPoints > 6;
  /// Stands for the height of a split on the stack.
  static constexpr int kOnStack = kPairHeight + 1;

  /// The held partners that may be in use above a split this far up its subtree.
  SAPWOOD_DEVICE static constexpr int PartnersAbove(int height) {
    return HeldStackLevels(kPoints) + kPairHeight - height;
  }

  struct Vec {
    float at[kPoints];
  };
  struct Values {
    Vec of[kOutputs];
  };
  struct Stance {
    bool alive;
    bool left;
    float pull;  ///< u
  };

  SAPWOOD_DEVICE static Vec Splat(float value) {
    Vec v;
    SAPWOOD_UNROLL
    for (float& x : v.at) x = value;
    return v;
  }

  SAPWOOD_DEVICE static Vec Load(Words4 const* from, int stride = 1) {
    Vec v;
    SAPWOOD_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      Words4 const words = from[quad * stride];
      SAPWOOD_UNROLL
      for (int q = 4 * quad; q < Min(kPoints, 4 * quad + 4); ++q)
        v.at[q] = BitCast<float>(words.at[q % 4]);
    }
    return v;
  }

  SAPWOOD_DEVICE static void Push(Vec const& v, Words4* to) {
    SAPWOOD_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      Words4 words{};
      SAPWOOD_UNROLL
      for (int q = 4 * quad; q < Min(kPoints, 4 * quad + 4); ++q) {
        words.at[q % 4] = BitCast<std::uint32_t>(v.at[q]);
      }
      to[quad * kShapRows] = words;
    }
  }

  SAPWOOD_DEVICE static float Dot(Vec const& a, Vec const& b) {
    float sum = a.at[0] * b.at[0];
    SAPWOOD_UNROLL
    for (int q = 1; q < kPoints; ++q) sum += a.at[q] * b.at[q];
    return sum;
  }

  SAPWOOD_DEVICE static Words4 const* Factor(ShapSplit const* split, int factor) {
    return reinterpret_cast<Words4 const*>(split + 1) + factor * kQuads;
  }

  /// share + pull * tau
  SAPWOOD_DEVICE static Vec Blend(ShapSplit const* split, float share, float pull) {
    Vec a = Load(Factor(split, kTau));
    SAPWOOD_UNROLL
    for (float& x : a.at) x = share + pull * x;
    return a;
  }

  /// Each lane touches a cache line of the records that come next.
  [[nodiscard]] SAPWOOD_DEVICE std::uint32_t Warm() const {
    constexpr int kLineBytes = 128;
    constexpr int kLines = 16;
    static_assert((kLines + 2) * kLineBytes <= kRecordsPadding);
    return *reinterpret_cast<std::uint32_t const*>(cursor_ +
                                                   (2 + ThreadIndex() % kLines) * kLineBytes);
  }

  /// In a tile each column's values are followed by its sums, so one address serves both.
  [[nodiscard]] SAPWOOD_DEVICE float* InTile(std::uint32_t column) const {
    constexpr std::uint32_t kColumnBytes = 2 * sizeof(float) * kShapRows;
    std::uint32_t const own = kShapItemBytes + sizeof(float) * ThreadIndex();
    return reinterpret_cast<float*>(SharedMemory<std::byte>() + (column * kColumnBytes + own));
  }

  /// The stride is 32 bits of bytes, so that an address is one multiply-add.
  template <typename T>
  [[nodiscard]] SAPWOOD_DEVICE T* InMemory(T* first, std::uint32_t effect) const {
    using Byte = std::conditional_t<std::is_const_v<T>, std::byte const, std::byte>;
    std::uint32_t const stride = static_cast<std::uint32_t>(sizeof(T)) * work_.padded_rows;
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(first) + std::uint64_t{stride} * effect);
  }

  [[nodiscard]] SAPWOOD_DEVICE Stance Test(ShapTest const& test, ShapWeights const& weights) const {
    float const x =
        kMode == ShapMode::kTiled ? *InTile(test.Column()) : *InMemory(at_.values, test.Column());
    Heading const heading = HeadingOf < kMode != ShapMode::kTiled > (x, test, work_.sets);
    float const pull = heading.alive ? (heading.left ? 1.0F : 0.0F) - weights.share : 0;
    if (!IsNaN(x)) return {heading.alive, heading.left, pull};
    Heading const missing = HeadingOfMissing(test);
    return {missing.alive, missing.left, weights.missing_pull};
  }

  [[nodiscard]] SAPWOOD_DEVICE float LeafValue(float held, int output) const {
    if constexpr (kOutputs == 1) return held;
    return work_.leaf_vectors[BitCast<std::uint32_t>(held) + at_.first_output + output];
  }

  [[nodiscard]] SAPWOOD_DEVICE Values Leaf(float held) const {
    Values values;
    SAPWOOD_UNROLL
    for (int k = 0; k < kOutputs; ++k) values.of[k] = Splat(LeafValue(held, k));
    return values;
  }

  SAPWOOD_DEVICE void Add(std::uint32_t effect, int output, float amount) const {
    if constexpr (kMode == ShapMode::kTiled) {
      InTile(effect)[kShapRows] += amount;
    } else if (kOutputs == 1 || at_.first_output + output < work_.outputs) {
      AddToOwn(InMemory(at_.sums + output * work_.effects * work_.padded_rows, effect), amount);
    }
  }

  /// Puts the edge to one child on the path, in front of any earlier split on its feature.
  template <int kHeight>
  SAPWOOD_DEVICE void Descend(ShapSplit const* split, ShapTest const& test, Stance stance,
                              int side) {
    bool const alive = stance.alive && stance.left == (side == 0);
    if constexpr (kHeld) {
      Vec const partner = Load(Factor(split, alive ? kLeftPartner + side : kDeadPartner));
      if constexpr (kHeight == kOnStack) {
        int const level = split->context.level;
        SAPWOOD_UNROLL
        for (int place = 0; place < HeldStackLevels(kPoints); ++place) {
          SAPWOOD_UNROLL
          for (int q = 0; q < kPoints; ++q)
            held_[place].at[q] = place == level ? partner.at[q] : held_[place].at[q];
        }
      } else {
        held_[PartnersAbove(kHeight)] = partner;
      }
    } else if constexpr (kPairs) {
      auto const factors = static_cast<std::uint32_t>(
          Factor(split, kLeftPartner + side) - reinterpret_cast<Words4 const*>(work_.records));
      at_.path[split->context.shadows * kShapRows].column = -1;
      at_.path[split->context.level * kShapRows] = {factors << 1 | (alive ? 1 : 0),
                                                    static_cast<std::int32_t>(test.Column())};
    }
  }

  /// Credits `scale * e` to the split's feature and to its pairs with those above.
  template <int kHeight>
  SAPWOOD_DEVICE void Credit(ShapSplit const* split, ShapTest const& test, Values const& e,
                             float scale) const {
    SAPWOOD_UNROLL
    for (int k = 0; k < kOutputs; ++k) Add(test.Column(), k, scale * Dot(e.of[k], Splat(1)));
    if constexpr (kHeld) {
      Vec scaled = e.of[0];
      SAPWOOD_UNROLL
      for (float& x : scaled.at) x *= scale;
      SAPWOOD_UNROLL
      for (int first = 0; first < PartnersAbove(kHeight); first += 4) {
        Words4 const effects = Factor(split, kPairFactors)[first / 4];
        SAPWOOD_UNROLL
        for (int place = first; place < Min(first + 4, PartnersAbove(kHeight)); ++place) {
          if (effects.at[place % 4] != ~0U)
            Add(effects.at[place % 4], 0, Dot(scaled, held_[place]));
        }
      }
    } else if constexpr (kPairs) {
      ShapContext const context = split->context;
      auto const column = static_cast<std::int32_t>(test.Column());
      Vec const dead_partner = Load(Factor(split, kDeadPartner));
      float dead[kOutputs];
      SAPWOOD_UNROLL
      for (int k = 0; k < kOutputs; ++k) dead[k] = Dot(e.of[k], dead_partner);
      std::int32_t const* effects = work_.pair_effects + column * work_.columns;
      at_.path[context.shadows * kShapRows].column = -1;
      SAPWOOD_NO_UNROLL
      for (int level = 0; level < context.level; ++level) {
        PathEntry const entry = at_.path[level * kShapRows];
        if (entry.column < 0) continue;
        std::int32_t const effect = effects[entry.column];
        Vec const partner =
            Load(reinterpret_cast<Words4 const*>(work_.records) + (entry.factors >> 1));
        SAPWOOD_UNROLL
        for (int k = 0; k < kOutputs; ++k) {
          float const alive = Dot(e.of[k], partner);
          Add(effect, k, scale * ((entry.factors & 1) != 0 ? alive : dead[k]));
        }
      }
      at_.path[context.shadows * kShapRows].column = column;
    }
  }

  /// A split with two leaves: half of all splits, and less than half the work.
  template <int kHeight>
  SAPWOOD_DEVICE Values VisitTwig(ShapSplit const* split, ShapTest const& test,
                                  ShapWeights const& weights, float pull, Vec const& above) const {
    Vec const kappa = Load(Factor(split, kKappa));
    Values result;
    Values e;
    SAPWOOD_UNROLL
    for (int k = 0; k < kOutputs; ++k) {
      float const right = LeafValue(weights.values[1], k);
      float const gap = LeafValue(weights.values[0], k) - right;
      result.of[k] = Blend(split, right + gap * weights.share, pull * gap);
      if constexpr (kPairs) {
        SAPWOOD_UNROLL
        for (int q = 0; q < kPoints; ++q) e.of[k].at[q] = kappa.at[q] * above.at[q] * gap;
      } else {
        Add(test.Column(), k, pull * gap * Dot(kappa, above));
      }
    }
    if constexpr (kPairs) Credit<kHeight>(split, test, e, pull);
    return result;
  }

  /// Walks the subtree at the cursor, and leaves the cursor after it.
  template <int kHeight>
  SAPWOOD_DEVICE Values Visit(Vec const& above) {
    auto const* split = reinterpret_cast<ShapSplit const*>(cursor_);
    cursor_ += kRecordBytes;
    ShapTest const test = split->test;
    ShapWeights const weights = split->weights;
    Stance const stance = Test(test, weights);
    if constexpr (kHeight > 1) {
      if (!test.Is(ShapTest::kLeftIsLeaf | ShapTest::kRightIsLeaf)) {
        return VisitFork<kHeight>(split, test, weights, stance, above);
      }
    }
    return VisitTwig<kHeight>(split, test, weights, stance.pull, above);
  }

  template <int kHeight>
  SAPWOOD_DEVICE Values VisitFork(ShapSplit const* split, ShapTest const& test,
                                  ShapWeights const& weights, Stance stance, Vec const& above) {
    Vec const a = Blend(split, weights.share, stance.pull);
    Values sides[2];
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      if (test.Is(ShapTest::kLeftIsLeaf << side)) {
        sides[side] = Leaf(weights.values[side]);
        continue;
      }
      Vec reach;
      SAPWOOD_UNROLL
      for (int q = 0; q < kPoints; ++q) {
        reach.at[q] = side == 0 ? above.at[q] * a.at[q] : above.at[q] - above.at[q] * a.at[q];
      }
      Descend<kHeight>(split, test, stance, side);
      sides[side] = Visit<kHeight - 1>(reach);
    }
    Vec const kappa = Load(Factor(split, kKappa));
    Values e;
    SAPWOOD_UNROLL
    for (int k = 0; k < kOutputs; ++k) {
      SAPWOOD_UNROLL
      for (int q = 0; q < kPoints; ++q) {
        float const gap = sides[0].of[k].at[q] - sides[1].of[k].at[q];
        e.of[k].at[q] = kappa.at[q] * above.at[q] * gap;
        sides[1].of[k].at[q] += a.at[q] * gap;
      }
    }
    Credit<kHeight>(split, test, e, stance.pull);
    return sides[1];
  }

  /// One of the three steps of a split too tall for registers. Each side has its own share here, so
  /// these also serve covers that do not add up. A frame holds G, then L.
  SAPWOOD_DEVICE void StackStep(std::uint32_t step, Vec* above, Values* below, Words4** frame) {
    constexpr int kVecStride = kQuads * kShapRows;
    auto const* split = reinterpret_cast<ShapSplit const*>(cursor_);
    ShapTest const test = split->test;
    ShapWeights const weights = split->weights;
    Stance const stance = Test(test, weights);
    float const right_share = split->context.right_share;
    float const right_pull = stance.alive ? (stance.left ? 0.0F : 1.0F) - right_share : 0;
    if (step == kEnter) {
      Push(*above, *frame);
      *frame += kQuadsPerLevel * kShapRows;
    }
    Words4* own = *frame - kQuadsPerLevel * kShapRows;
    if (step != kEnter) *above = Load(own, kShapRows);
    if (step != kLeave) {
      bool const left = step == kEnter;
      Vec const a =
          Blend(split, left ? weights.share : right_share, left ? stance.pull : right_pull);
      SAPWOOD_UNROLL
      for (int q = 0; q < kPoints; ++q) above->at[q] *= a.at[q];
      SAPWOOD_UNROLL
      for (int k = 0; k < kOutputs; ++k) {
        if (!left) Push(below->of[k], own + (1 + k) * kVecStride);
      }
      if constexpr (!kDescendsAtEachStep) Descend<kOnStack>(split, test, stance, left ? 0 : 1);
      if (test.Is(left ? ShapTest::kLeftIsLeaf : ShapTest::kRightIsLeaf)) {
        *below = Leaf(left ? weights.values[0] : weights.values[1]);
      }
      return;
    }
    *frame = own;
    Vec const a = Blend(split, weights.share, stance.pull);
    Vec const b = Blend(split, right_share, right_pull);
    Vec const kappa = Load(Factor(split, kKappa));
    Values e;
    SAPWOOD_UNROLL
    for (int k = 0; k < kOutputs; ++k) {
      Vec const left = Load(own + (1 + k) * kVecStride, kShapRows);
      SAPWOOD_UNROLL
      for (int q = 0; q < kPoints; ++q) {
        float& right = below->of[k].at[q];
        e.of[k].at[q] =
            kappa.at[q] * above->at[q] * (stance.pull * left.at[q] + right_pull * right);
        right = a.at[q] * left.at[q] + b.at[q] * right;
      }
    }
    Credit<kOnStack>(split, test, e, 1);
  }

  ShapWork const& work_;
  Places at_;
  std::byte const* cursor_{nullptr};
  Vec held_[kHeld ? HeldPartners(kPoints) : 1]{};
};

}  // namespace sapwood
