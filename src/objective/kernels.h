#pragma once

#include <cstdint>

#include "primitives/radix_sort.h"
#include "runtime/buffer.h"
#include "runtime/portable.h"
#include "sapwood/scores.h"
#include "sapwood/trainer.h"

namespace sapwood {

struct ScoresView {
  float* margins;
  float const* labels;
  float const* weights;  ///< Null if every row weighs 1.
  std::int64_t rows;
  int outputs;

  [[nodiscard]] SAPWOOD_HOST_DEVICE float Weight(std::int64_t row) const {
    return weights == nullptr ? 1 : weights[row];
  }
  /// Of the i-th margin.
  [[nodiscard]] SAPWOOD_HOST_DEVICE std::int64_t RowOf(std::int64_t i) const {
    return outputs == 1 ? i : i / outputs;
  }
};

// gradients.cu

/// Gives every row the `outputs` margins at `first`, which is in device memory.
void RepeatMargins(ScoresView const& scores, float const* first);
/// Sets `*found` if the loss does not allow some label.
void FindBadLabels(ScoresView const& scores, Loss loss, std::uint32_t* found);
void WriteGradients(ScoresView const& scores, Loss loss, Gradient* out);

// metrics.cu

struct alignas(16) Pair {
  double first;
  double second;

  SAPWOOD_HOST_DEVICE Pair operator+(Pair that) const {
    return {first + that.first, second + that.second};
  }
};

/// These wait for their kernels.
class MetricSums {
 public:
  /// The weighted sum of a metric's terms, then the sum of the weights.
  Pair Terms(ScoresView const& scores, Loss loss, Metric metric);

  struct Curve {
    double area;  ///< Under the ROC curve, out of positives x negatives.
    double positives;
    double negatives;
  };
  /// Of one output against the rest.
  Curve Roc(ScoresView const& scores, Loss loss, int output);

 private:
  Pair Total(std::int64_t blocks);

  Buffer<Pair> partial_;
  Buffer<Pair> total_;
  KeySorter sorter_;
  Buffer<Pair> before_;
  Buffer<Pair> scratch_;
};

}  // namespace sapwood
