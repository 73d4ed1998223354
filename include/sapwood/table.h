// Rows to predict or explain, described where they lie.
#pragma once

#include <cstdint>
#include <limits>
#include <variant>
#include <vector>

#include "sapwood/span.h"

namespace sapwood {

struct BinsView;

enum class DType : std::uint8_t {
  kFloat16,
  kFloat32,
  kFloat64,
  kLongDouble,  ///< Host memory only.
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
};

struct Array {
  void const* data{nullptr};
  DType type{DType::kFloat32};
  std::int64_t stride{1};              ///< In elements; may be negative.
  std::uint8_t const* valid{nullptr};  ///< Optional: one bit per element, lowest first.
};

/// `values.stride` steps from row to row.
struct DenseRows {
  Array values;
  std::int64_t column_stride{1};
};

struct ColumnRows {
  std::vector<Array> columns;
};

/// Compressed rows. An absent entry is a missing value.
struct SparseRows {
  Array row_offsets;
  Array columns;
  Array values;
};

/// Each numeric value is read as the lower bound of its bin.
struct BinnedRows {
  BinsView const* part;
};

/// Column c's category k stands for codes[offsets[c] + k]. Empty when codes are the model's own.
struct Recoding {
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> codes;
};

struct Table {
  std::variant<DenseRows, ColumnRows, SparseRows, BinnedRows> layout;
  Memory memory{Memory::kHost};
  std::int64_t rows{0};
  std::int64_t columns{0};                                 ///< Features past these are missing.
  float missing{std::numeric_limits<float>::quiet_NaN()};  ///< NaN is always missing too.
  Recoding recoding;
};

/// A copy of a host table that stays on the device.
class ResidentTable {
 public:
  virtual ~ResidentTable() = default;
  [[nodiscard]] virtual Table View() const = 0;
};

}  // namespace sapwood
