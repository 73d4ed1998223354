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
        return y > 0;
      case Loss::kSoftmax:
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

  [[nodiscard]] SAPWOOD_DEVICE Gradient Unweighted(float margin, float y) const {
    switch (loss.kind) {
      case Loss::kSquared:
        return {margin - y, 1};
      case Loss::kGamma: {
        float const ratio = y / expf(margin);
        return {1 - ratio, ratio};
      }
      case Loss::kPoisson:
        return {expf(margin) - y, expf(margin + loss.parameter)};
      case Loss::kTweedie: {
        float const low = 1 - loss.parameter;
        float const high = 2 - loss.parameter;
        float const falling = expf(low * margin);
        float const rising = expf(high * margin);
        return {rising - y * falling, high * rising - y * low * falling};
      }
      default: {
        float const p = Sigmoid(margin);
        return {p - y, Max(p * (1 - p), kTiny)};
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
    bool const scales_positives = loss.kind != Loss::kPoisson && loss.kind != Loss::kTweedie;
    SAPWOOD_UNROLL
    for (int k = 0; k < kItems; ++k) {
      if (first + k * kThreads >= count) break;
      float const weight = weights[k] * (scales_positives && labels[k] == 1 ? loss.parameter : 1);
      Gradient const value = Unweighted(margins[k], labels[k]);
      out[first + k * kThreads] = {value.grad * weight, value.hess * weight};
    }
  }
};

/// A thread owns a row: grad = w (p - [k is the label]), hess = 2 w p (1 - p) for each class k.
struct DifferentiateSoftmax {
  static constexpr int kThreads = 128;
  ScoresView s;
  Gradient* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= s.rows) return;
    Softmax const softmax{s.margins + row * s.outputs, s.outputs, FLT_MIN};
    float const weight = s.Weight(row);
    float const label = s.labels[row];
    for (int k = 0; k < s.outputs; ++k) {
      float const p = softmax(k);
      out[row * s.outputs + k] = {(label == static_cast<float>(k) ? p - 1 : p) * weight,
                                  Max(kTiny, 2 * p * (1 - p) * weight)};
    }
  }
};

}  // namespace

void RepeatMargins(ScoresView const& scores, float const* first) {
  Launch(Repeat{scores, first}, DivideUp(scores.rows * scores.outputs, Repeat::kThreads));
}

void FindBadLabels(ScoresView const& scores, Loss loss, std::uint32_t* found) {
  std::int64_t const count = scores.rows * (loss.kind == Loss::kSoftmax ? 1 : scores.outputs);
  Launch(CheckLabels{scores, count, loss, found}, DivideUp(count, CheckLabels::kThreads));
}

void WriteGradients(ScoresView const& scores, Loss loss, Gradient* out) {
  if (loss.kind == Loss::kSoftmax) {
    Launch(DifferentiateSoftmax{scores, out},
           DivideUp(scores.rows, DifferentiateSoftmax::kThreads));
  } else {
    Launch(Differentiate{scores, loss, out},
           DivideUp(scores.rows * scores.outputs, Differentiate::kThreads * Differentiate::kItems));
  }
}

}  // namespace sapwood
