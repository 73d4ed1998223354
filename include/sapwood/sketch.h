// What a table's cuts are chosen from.
#pragma once

#include <cstdint>
#include <vector>

#include "sapwood/span.h"
#include "sapwood/table.h"

namespace sapwood {

struct SketchParams {
  std::vector<std::uint8_t> categorical;  ///< One flag per feature.
  /// A feature with no more distinct values than this keeps them all. Otherwise about this many are
  /// kept, the least and greatest among them. With 0 the values are only counted.
  int size{0};
  double total_weight{0};  ///< Of all the rows to come.
};

/// Each feature's values in rising order. Values that were dropped have their weight spread over
/// their neighbours, which moves no rank by more than a few parts in `size` of the whole.
struct Summary {
  std::vector<std::int64_t> offsets;
  std::vector<float> values;
  std::vector<double> weights;
  std::int64_t entries{0};  ///< Values that are not missing.
  bool has_infinity{false};
};

/// The same batches give the same summary on every device.
class Sketch {
 public:
  virtual ~Sketch() = default;
  /// `weights` is in host memory, and may be empty. Numbers of weight 0 are left out.
  virtual void Add(Table const& table, Span<float const> weights, int threads) = 0;
  virtual Summary Finish(int threads) = 0;
};

}  // namespace sapwood
