#pragma once

#include <cstdint>

#include "runtime/portable.h"

namespace sapwood {

/// The features that a model uses are its columns. These maps are in device memory.
struct ColumnMap {
  int columns;
  std::int32_t const* feature_of_column;
  std::int32_t const* column_of_feature;  ///< -1 for a feature that is not used.
};

/// Some rows of a table as floats in device memory: all that inference kernels see of their input.
struct Chunk {
  float const* values;
  std::int64_t rows;
  int columns;
  float missing;
  std::int64_t row_stride;
  std::int64_t column_stride;
  /// Null if `values` holds the model's columns alone.
  std::int32_t const* feature_of_column;

  [[nodiscard]] SAPWOOD_HOST_DEVICE float At(std::int64_t row, int column) const {
    std::int64_t const place = feature_of_column == nullptr ? column : feature_of_column[column];
    float const value = values[row * row_stride + place * column_stride];
    return value == missing ? NaN() : value;
  }
};

}  // namespace sapwood
