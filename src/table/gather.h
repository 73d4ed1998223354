// Kernels that copy rows of a device table into a row-major chunk of the model's columns.
#pragma once

#include <cstdint>

#include "sapwood/table.h"
#include "table/chunk.h"
#include "table/element.h"
#include "table/layout.h"

namespace sapwood {

struct Gathering {
  std::int64_t first_row;
  std::int64_t rows;
  std::int64_t table_columns;
  ColumnMap map;
  Cleaner clean;
  float* out;
};

void GatherDense(Gathering const& to, DenseRows const& from);
/// `columns` is in device memory.
void GatherColumns(Gathering const& to, Array const* columns);
/// The entry at offset `first_entry` is the first of `from.columns` and `from.values`.
void GatherSparse(Gathering const& to, SparseRows const& from, std::int64_t first_entry);
void GatherBinned(Gathering const& to, BinsView const& from);

}  // namespace sapwood
