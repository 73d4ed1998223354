// In-place prediction from a plain array. For a few rows XGBoost's own way takes many times as long
// as the kernel: it describes the array and the request in JSON, and makes a proxy matrix.
#pragma once

#include <cstdint>

#include "plugin/booster/tree_booster.h"
#include "xgboost/learner.h"

namespace sapwood::plugin {

/// Python packs this, field by field.
struct ArrayRequest {
  void const* data;  ///< Row-major, without gaps.
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t value_bytes;  ///< Of a float or a double.
  std::int64_t device;       ///< Negative for host memory.
  std::int64_t stream;       ///< The one that writes device memory, as in CUDA's array interface.
  float* out;                ///< With device memory, for the result. Wait for this thread's stream.
  std::int64_t out_width;
  std::int32_t first_round;
  std::int32_t end_round;
  std::int32_t wants_margins;
  float missing;
};

struct ArrayResult {
  /// In host memory, until this thread's next prediction; or the request's `out`; or null if that
  /// has the wrong width.
  float const* data;
  std::int64_t width;
};

/// A width of 0 if the long way must be taken, which then falls back or reports what is wrong.
ArrayResult PredictArray(xgboost::Learner* learner, TreeBooster const& booster,
                         ArrayRequest const& request);

}  // namespace sapwood::plugin
