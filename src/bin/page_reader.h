#pragma once

#include <cstdint>
#include <functional>

#include "bin/repack.h"
#include "sapwood/bins.h"

namespace sapwood {

struct PartLimits {
  std::int64_t rows;
  std::int64_t bytes;  ///< Of the source's own form. A part has at least one row.
};

/// Brings a source's pages to the device, a part at a time. `use` queues kernels, which overlap
/// with the arrival of the next part. `layout` needs its features and cuts only.
void ForEachPagePart(BinSource const& source, BinsView const& layout, PartLimits limits,
                     int threads,
                     std::function<void(PageView const&, std::int64_t first_row)> const& use);

}  // namespace sapwood
