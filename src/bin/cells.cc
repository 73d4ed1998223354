#include "bin/cells.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "runtime/context.h"
#include "sapwood/test_setting.h"
#include "table/feed.h"

namespace sapwood {

void ForEachCells(Table const& table, int threads,
                  std::function<void(Cells const&, std::int64_t)> const& use) {
  constexpr std::int64_t kChunkCells = std::int64_t{1} << 23;
  std::int64_t const most = TestSetting("_SAPWOOD_CHUNK_CELLS", kChunkCells);
  auto const columns = static_cast<int>(table.columns);
  auto const* sparse = std::get_if<SparseRows>(&table.layout);
  if (sparse == nullptr) {
    std::vector<std::int32_t> features(columns);
    std::iota(features.begin(), features.end(), 0);
    Buffer<std::int32_t> const same{features};
    RowFeed{table, features, {columns, same.data(), same.data()}, threads}.Run(
        std::max<std::int64_t>(1, most / columns), {},
        [&](Chunk const& chunk, std::int64_t first_row, float* /*no_results*/) {
          use({chunk, nullptr, nullptr, chunk.rows * columns}, first_row);
        });
    return;
  }
  auto const offset = [&](std::int64_t row) {
    return ElementAs<std::int64_t>(sparse->row_offsets, row);
  };
  SparseCopy copy;
  for (std::int64_t first = 0, end = 0; first < table.rows; first = end) {
    end = first + 1;
    while (end < table.rows && offset(end + 1) - offset(first) <= most) ++end;
    copy.Upload(*sparse, first, end - first, threads);
    use({{nullptr, end - first, columns, table.missing, 0, 0, nullptr},
         copy.Offsets(),
         copy.Entries(),
         offset(end) - offset(first)},
        first);
    runtime::Wait();
  }
}

}  // namespace sapwood
