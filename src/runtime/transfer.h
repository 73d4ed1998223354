// Large copies between pageable host memory and the device.
//
// They pass through pinned buffers, which several threads fill or drain, on queues of their own: so
// they overlap with kernels, and do not wait for them. Each returns when its data has arrived.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace sapwood::runtime {

/// Writes items [begin, end) to `out`. Called from several threads.
using WriteItems = std::function<void(std::int64_t begin, std::int64_t end, void* out)>;

/// No queued kernel may be using `to`.
void Upload(void* to, std::int64_t items, std::size_t item_bytes, int threads,
            WriteItems const& write);
void Upload(void* to, void const* from, std::size_t bytes, int threads);

/// For data that is made all at once. If it fits a pinned buffer, `make` writes straight to that.
/// `meanwhile` is called after it, and if it can be, while the data is on its way.
void UploadWhole(void* to, std::size_t bytes, int threads, std::function<void(void*)> const& make,
                 std::function<void()> const& meanwhile);

/// The kernels that write `from` must have finished. `to` need not have been touched.
void Download(void* to, void const* from, std::size_t bytes, int threads);

}  // namespace sapwood::runtime
