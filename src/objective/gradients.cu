#include <cfloat>

#include "objective/kernels.h"
#include "objective/links.cuh"

namespace sapwood {
namespace {

/// A thread owns a margin: margins[row][k] = first[k].
struct Repeat {
  static constexpr int kThreads = 256;
  ScoresView s;
  float const* first;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i < s.rows * s.outputs) s.margins[i] = first[i - s.RowOf(i) * s.outputs];
  }
};

/// A thread owns a label, and sets `found` if the loss does not allow it.
struct CheckLabels {
  static constexpr int kThreads = 256;
  ScoresView s;
  std::int64_t count;
  Loss loss;
  std::uint32_t* found;

  [[nodiscard]] SAPWOOD_DEVICE bool Allowed(float y) const {
    switch (loss.kind) {
      case Loss::kSquared:
        return true;
      case Loss::kLogistic:
      case Loss::kLogisticRaw:
        return y >= 0 && y <= 1;
      case Loss::kGamma:
      case Loss::kGammaBlended:
        return y > 0;
      case Loss::kSoftmaxTwiceVariance:
      case Loss::kSoftmaxAbsResidual:
        return y >= 0 && y < static_cast<float>(s.outputs) && y == floorf(y);
      default:
        return y >= 0;
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() < count && !Allowed(s.labels[GridThread()])) *found = 1;
  }
};

/// A thread owns a few margins: the loss's first and second derivatives, times the row's weight.
struct Differentiate {
  static constexpr int kThreads = 256;
  static constexpr int kItems = 4;
  ScoresView s;
  Loss loss;
  Gradient* out;

  [[nodiscard]] SAPWOOD_DEVICE Gradient Weighted(float margin, float y, float weight) const {
    auto const times = [](float w, Gradient value) {
      return Gradient{value.grad * w, value.hess * w};
    };
    float const favoured = weight * (y == 1 ? loss.parameter : 1);
    switch (loss.kind) {
      case Loss::kSquared:
        return times(favoured, {margin - y, 1});
      case Loss::kGamma: {
        float const ratio = y / expf(margin);
        return times(favoured, {1 - ratio, ratio});
      }
      case Loss::kGammaBlended: {
        float const ratio = y / expf(margin);
        return times(weight, {1 - ratio, (2 * ratio + 1) / 3});
      }
      case Loss::kPoisson:
        return times(weight, {expf(margin) - y, expf(margin + loss.parameter)});
      case Loss::kPoissonBlended: {
        float const mean = expf(margin);
        return {(mean - y) * weight, (2 * mean + y) * weight / 3};
      }
      case Loss::kTweedie: {
        float const low = 1 - loss.parameter;
        float const high = 2 - loss.parameter;
        float const falling = expf(low * margin);
        float const rising = expf(high * margin);
        return times(weight, {rising - y * falling, high * rising - y * low * falling});
      }
      case Loss::kTweedieBlended: {
        float const power = loss.parameter;
        float const falling = y * expf((1 - power) * margin);
        float const rising = expf((2 - power) * margin);
        return {(rising - falling) * weight, (power * falling + (3 - power) * rising) * weight / 3};
      }
      default: {
        float const p = Sigmoid(margin);
        return times(favoured, {p - y, Max(p * (1 - p), kTiny)});
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const count = s.rows * s.outputs;
    std::int64_t const first = BlockIndex() * kThreads * kItems + ThreadIndex();
    float margins[kItems];
    float labels[kItems];
    float weights[kItems];
    SAPWOOD_UNROLL
    for (int k = 0; k < kItems; ++k) {
      std::int64_t const i = Min(first + k * kThreads, count - 1);
      margins[k] = s.margins[i];
      labels[k] = s.labels[i];
      weights[k] = s.weights == nullptr ? 1 : s.weights[s.RowOf(i)];
    }
    SAPWOOD_UNROLL
    for (int k = 0; k < kItems; ++k) {
      if (first + k * kThreads >= count) break;
      out[first + k * kThreads] = Weighted(margins[k], labels[k], weights[k]);
    }
  }
};

/// A thread owns a row: for each class k, grad = w (p - [k is the label]) and hess = w h.
struct DifferentiateSoftmax {
  static constexpr int kThreads = 128;
  ScoresView s;
  Loss loss;
  Gradient* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= s.rows) return;
    bool const by_residual = loss.kind == Loss::kSoftmaxAbsResidual;
    Softmax const softmax{s.margins + row * s.outputs, s.outputs, by_residual ? -FLT_MAX : FLT_MIN};
    float const weight = s.Weight(row);
    float const label = s.labels[row];
    for (int k = 0; k < s.outputs; ++k) {
      float const p = softmax(k);
      float const residual = label == static_cast<float>(k) ? p - 1 : p;
      float const hess = by_residual ? fabsf(residual) : 2 * p * (1 - p);
      out[row * s.outputs + k] = {residual * weight, Max(kTiny, hess * weight)};
    }
  }
};

}  // namespace

void RepeatMargins(ScoresView const& scores, float const* first) {
  Launch(Repeat{scores, first}, DivideUp(scores.rows * scores.outputs, Repeat::kThreads));
}

void FindBadLabels(ScoresView const& scores, Loss loss, std::uint32_t* found) {
  std::int64_t const count = scores.rows * (loss.IsSoftmax() ? 1 : scores.outputs);
  Launch(CheckLabels{scores, count, loss, found}, DivideUp(count, CheckLabels::kThreads));
}

void WriteGradients(ScoresView const& scores, Loss loss, Gradient* out) {
  if (loss.IsSoftmax()) {
    Launch(DifferentiateSoftmax{scores, loss, out},
           DivideUp(scores.rows, DifferentiateSoftmax::kThreads));
  } else {
    Launch(Differentiate{scores, loss, out},
           DivideUp(scores.rows * scores.outputs, Differentiate::kThreads * Differentiate::kItems));
  }
}

}  // namespace sapwood
