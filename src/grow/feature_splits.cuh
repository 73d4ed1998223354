#pragma once

#include <cmath>
#include <type_traits>

#include "grow/gain.h"
#include "primitives/reduce.cuh"

namespace sapwood {

/// The splits of one feature of one node, from prefix sums that are `stride` apart by target.
///
/// XGBoost scans bins upwards with missing values on the right, then, if there are any, downwards
/// with them on the left, and keeps the first best. An `order` is a place in that sequence.
template <typename Judge>
class FeatureSplits {
 public:
  SAPWOOD_DEVICE FeatureSplits(Judge const& judge, Sum const* prefix, std::int64_t stride,
                               std::uint32_t bins)
      : judge_{judge}, prefix_{prefix}, stride_{stride}, bins_{bins}, orders_{bins} {
    for (int t = 0; t < judge.Targets(); ++t) {
      if (!Missing(t).IsZero()) orders_ = 2 * bins;
    }
  }

  /// If the best beats `best`, which is the wave's for the node so far, stores it as `candidate`.
  SAPWOOD_DEVICE std::uint64_t Score(GrowView const& g, int feature, std::uint64_t best,
                                     std::int64_t candidate) const {
    Shortlist list{static_cast<std::uint32_t>(Lane()), orders_};
    if constexpr (std::is_same_v<Judge, ScalarJudge>) {
      bool const plain =
          g.rules.reg_alpha == 0 && g.rules.max_delta_step == 0 && g.rules.monotone == nullptr;
      // Sums are below 2^62 units, so this keeps them within a float's range.
      bool const moderate = Max(judge_.ScaleOf(0).grad_unit, judge_.ScaleOf(0).hess_unit) < 0x1p60;
      if (plain && moderate && !Screen(g.rules, GainOf(best), &list)) return best;
    }
    int const direction = Direction(g.rules, feature);
    std::uint64_t key = 0;
    for (std::uint32_t order = list.begin; order < list.end; order += WaveSize()) {
      float const gain = judge_.Gain([&](int t) { return Left(t, order); }, direction);
      key = Max(key, CandidateKey(gain, order));
    }
    key = WaveReduce(key, Larger{});
    std::uint64_t const found = CandidateKey(GainOf(key), feature);
    if (found <= best) return best;
    std::uint32_t const order = OrderOf(key);
    for (int t = Lane(); t < judge_.Targets(); t += WaveSize()) {
      g.candidate_lefts[candidate * judge_.Targets() + t] = Left(t, order);
    }
    if (Lane() == 0)
      g.candidates[candidate] = {static_cast<std::int32_t>(Bin(order)), order >= bins_};
    return found;
  }

 private:
  /// The orders that a lane scores exactly: every wave's width from `begin`.
  struct Shortlist {
    std::uint32_t begin;
    std::uint32_t end;
  };

  [[nodiscard]] SAPWOOD_DEVICE Sum Below(int t, std::uint32_t bin) const {
    return bin == 0 ? Sum{} : prefix_[t * stride_ + bin - 1];
  }
  [[nodiscard]] SAPWOOD_DEVICE Sum Missing(int t) const {
    return judge_.Total(t) - Below(t, bins_);
  }
  [[nodiscard]] SAPWOOD_DEVICE std::uint32_t Bin(std::uint32_t order) const {
    return order < bins_ ? order + 1 : 2 * bins_ - 1 - order;
  }
  [[nodiscard]] SAPWOOD_DEVICE Sum Left(int t, std::uint32_t order) const {
    return order < bins_ ? Below(t, Bin(order)) : Below(t, Bin(order)) + Missing(t);
  }

  /// The exact gain needs doubles, which are slow, and on consumer GPUs very slow. This scores in
  /// floats, and keeps only the splits that are within rounding of the best. False if none of them
  /// can reach `gain_to_beat`.
  SAPWOOD_DEVICE bool Screen(SplitRules const& rules, float gain_to_beat, Shortlist* list) const {
    // Both formulas are within a dozen roundings of the true gain of the two children.
    constexpr float kWithinRounding = 1 - 4e-6F;
    constexpr float kUnderflow = 0x1p-126F;  // Below this, rounding is not relative.
    Scale const& scale = judge_.ScaleOf(0);
    auto const grad_unit = static_cast<float>(scale.grad_unit);
    auto const hess_unit = static_cast<float>(scale.hess_unit);
    std::int64_t const least_hess = Max<std::int64_t>(
        1, RoundToInteger(ceilf(Min(rules.min_child_weight * scale.per_hess, 0x1p62F))));
    auto const rough = [&](Sum sum) {
      float const grad = static_cast<float>(sum.grad) * grad_unit;
      return grad *
             RoughQuotient(grad, static_cast<float>(sum.hess) * hess_unit + rules.reg_lambda);
    };
    Sum const missing = Missing(0);
    float top = 0;
    float runner_up = 0;
    auto const consider = [&](Sum left, std::uint32_t order) {
      Sum const right = judge_.Total(0) - left;
      float const any = Min(Infinity(), rough(left) + rough(right));  // Never NaN.
      float const gain = Min(left.hess, right.hess) >= least_hess ? any : 0;
      runner_up = Max(runner_up, Min(top, gain));
      list->begin = gain > top ? order : list->begin;
      top = Max(top, gain);
    };
    for (std::uint32_t bin = Lane(); bin < bins_; bin += WaveSize()) {
      Sum const below = Below(0, bin);
      Sum const through = Below(0, bin + 1);
      // Either scan would only tie with its last split.
      if ((through - below).IsZero()) continue;
      consider(through, bin);
      if (orders_ > bins_) consider(below + missing, 2 * bins_ - 1 - bin);
    }
    float const most = WaveReduce(top, Larger{});
    float const bar = Max(most, gain_to_beat + judge_.OwnGain()) * kWithinRounding - kUnderflow;
    if (!(most < Infinity()) || Ballot(runner_up >= bar) != 0) {
      list->begin = Lane();
    } else {
      list->end = top >= bar ? list->begin + 1 : 0;
    }
    return most > 0 && most >= bar;
  }

  Judge const& judge_;
  Sum const* prefix_;
  std::int64_t stride_;
  std::uint32_t bins_;
  std::uint32_t orders_;
};

}  // namespace sapwood
