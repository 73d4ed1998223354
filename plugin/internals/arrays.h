// The arrays behind XGBoost's adapters, as the engine's. Their public interface gives one element
// at a time, and in place of that the engine reads the memory itself.
#pragma once

#include <cstdint>

#include "data/adapter.h"
#include "data/array_interface.h"
#include "sapwood/table.h"

namespace sapwood::plugin {

/// Along its first dimension.
template <std::int32_t kDimensions, bool kAllowsMask>
Array ToArray(xgboost::ArrayInterface<kDimensions, kAllowsMask> const& array) {
  using Type = xgboost::ArrayInterfaceHandler::Type;
  static_assert(static_cast<int>(DType::kFloat16) == Type::kF2 &&
                static_cast<int>(DType::kLongDouble) == Type::kF16 &&
                static_cast<int>(DType::kInt64) == Type::kI8 &&
                static_cast<int>(DType::kUint64) == Type::kU8);
  return {array.data, static_cast<DType>(array.type), static_cast<std::int64_t>(array.strides[0]),
          array.valid.Data()};
}

DenseRows RowsOf(xgboost::data::ArrayAdapter const& array);
SparseRows RowsOf(xgboost::data::CSRArrayAdapter const& csr);

inline DenseRows ToDenseRows(xgboost::ArrayInterface<2> const& array) {
  return {ToArray(array), static_cast<std::int64_t>(array.strides[1])};
}

template <typename Columns>
ColumnRows ToColumnRows(Columns const& columns) {
  ColumnRows rows;
  for (auto const& column : columns) rows.columns.push_back(ToArray(column));
  return rows;
}

}  // namespace sapwood::plugin
