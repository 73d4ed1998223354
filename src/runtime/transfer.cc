#include "runtime/transfer.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/context.h"
#include "runtime/pages.h"
#include "runtime/parallel.h"
#include "runtime/portable.h"
#include "sapwood/error.h"

namespace sapwood::runtime {
namespace {

constexpr std::size_t kStageBytes = std::size_t{8} << 20;
/// Caps pinned memory at 64 MiB a device. Further concurrent copies are pageable.
constexpr int kMaxPinnedChannels = 4;
/// Below this the driver's own staging is quicker than ours.
constexpr std::size_t kSmallBytes = std::size_t{128} << 10;
constexpr std::int64_t kBytesPerTask = 128 << 10;
/// A channel's pinned memory has two of these slices for each of this many threads.
constexpr int kMostPageCopiers = 16;
constexpr std::size_t kSliceBytes = kStageBytes / kMostPageCopiers;

/// Two stages, so that one is filled while the other is on the bus.
struct Channel {
  Queue queues[2];
  char* pinned{nullptr};
};

struct Channels {
  std::mutex mutex;
  std::map<int, std::vector<std::unique_ptr<Channel>>> idle;
  std::map<int, int> pinned_count;
};

/// Borrows a channel for one transfer.
class Lease {
 public:
  Lease(std::size_t stage_bytes, bool pinned) : stage_bytes_{stage_bytes} {
    Channels& all = All();
    std::lock_guard const lock{all.mutex};
    auto& idle = all.idle[ScopedDevice()];
    if (idle.empty()) idle.push_back(std::make_unique<Channel>());
    channel_ = std::move(idle.back());
    idle.pop_back();
    int& pinned_count = all.pinned_count[ScopedDevice()];
    if (pinned && channel_->pinned == nullptr && pinned_count < kMaxPinnedChannels) {
      channel_->pinned = static_cast<char*>(AllocatePinned(2 * kStageBytes));
      pinned_count += channel_->pinned != nullptr ? 1 : 0;
    }
  }

  ~Lease() {
    try {
      Finish();
    } catch (Unsupported const&) {  // NOLINT(bugprone-empty-catch): already on its way up.
    }
    Channels& all = All();
    std::lock_guard const lock{all.mutex};
    all.idle[ScopedDevice()].push_back(std::move(channel_));
  }

  Lease(Lease const&) = delete;
  Lease& operator=(Lease const&) = delete;

  [[nodiscard]] Queue& For(std::int64_t piece) const { return channel_->queues[piece % 2]; }

  [[nodiscard]] bool Pinned() const { return channel_->pinned != nullptr; }

  char* Stage(std::int64_t piece) {
    if (channel_->pinned != nullptr && stage_bytes_ <= kStageBytes) {
      return channel_->pinned + piece % 2 * kStageBytes;
    }
    pageable_[piece % 2].resize(stage_bytes_);
    return pageable_[piece % 2].data();
  }

  void Finish() const {
    For(0).Wait();
    For(1).Wait();
  }

 private:
  static Channels& All() {
    static auto& channels = *new Channels;
    return channels;
  }

  std::size_t stage_bytes_;
  std::unique_ptr<Channel> channel_;
  std::vector<char> pageable_[2];
};

/// One thread's share of a download. It faults a page in while the page's first slices are on the
/// bus, and then fills it while it is still in that core's cache.
class PageCopier {
 public:
  PageCopier(Lease* lease, std::int64_t index)
      : queue_{lease->For(index)},
        slices_{lease->Stage(0) + index * kSliceBytes, lease->Stage(1) + index * kSliceBytes} {}

  void Copy(char* to, char const* from, Pages const& pages, std::size_t page) {
    std::size_t const start = pages.Start(page);
    std::size_t const bytes = pages.Start(page + 1) - start;
    std::size_t const count = DivideUp(bytes, kSliceBytes);
    auto const size_of = [&](std::size_t i) {
      return std::min(kSliceBytes, bytes - i * kSliceBytes);
    };
    auto const request = [&](std::size_t i) {
      if (i >= count) return;
      runtime::Copy(slices_[i % 2], from + start + i * kSliceBytes, size_of(i));
      arrived_[i % 2].Record();
    };
    request(0);
    request(1);
    pages.Fault(page);
    for (std::size_t i = 0; i < count; ++i) {
      arrived_[i % 2].Wait();
      std::memcpy(to + start + i * kSliceBytes, slices_[i % 2], size_of(i));
      request(i + 2);
    }
  }

 private:
  QueueScope queue_;
  char* slices_[2];
  Event arrived_[2];
};

void DownloadByPages(void* to, void const* from, std::size_t bytes, int copiers, Lease* lease) {
  Pages const pages{to, bytes};
  std::atomic<std::size_t> next{0};
  ParallelFor(copiers, 1, copiers, [&, device = ScopedDevice()](std::int64_t index, std::int64_t) {
    DeviceScope const scope{device};
    PageCopier copier{lease, index};
    for (std::size_t page = next++; page < pages.Count(); page = next++) {
      copier.Copy(static_cast<char*>(to), static_cast<char const*>(from), pages, page);
    }
  });
}

}  // namespace

void Upload(void* to, std::int64_t items, std::size_t item_bytes, int threads,
            WriteItems const& write) {
  if (items == 0 || item_bytes == 0) return;
  auto const size = static_cast<std::int64_t>(item_bytes);
  std::int64_t const per_piece =
      std::clamp<std::int64_t>(static_cast<std::int64_t>(kStageBytes) / size, 1, items);
  Lease lease{per_piece * item_bytes, items * item_bytes > kSmallBytes};
  for (std::int64_t piece = 0, first = 0; first < items; ++piece, first += per_piece) {
    std::int64_t const count = std::min(per_piece, items - first);
    if (piece >= 2) lease.For(piece).Wait();
    char* stage = lease.Stage(piece);
    ParallelFor(count, kBytesPerTask / size, threads, [&](std::int64_t begin, std::int64_t end) {
      write(first + begin, first + end, stage + begin * size);
    });
    lease.For(piece).Copy(static_cast<char*>(to) + first * size, stage, count * item_bytes);
  }
  lease.Finish();
}

void Upload(void* to, void const* from, std::size_t bytes, int threads) {
  Upload(to, static_cast<std::int64_t>(bytes), 1, threads,
         [from](std::int64_t begin, std::int64_t end, void* out) {
           std::memcpy(out, static_cast<char const*>(from) + begin, end - begin);
         });
}

void UploadWhole(void* to, std::size_t bytes, int threads, std::function<void(void*)> const& make,
                 std::function<void()> const& meanwhile) {
  if (bytes > 0 && bytes <= kStageBytes) {
    Lease lease{bytes, bytes > kSmallBytes};
    make(lease.Stage(0));
    lease.For(0).Copy(to, lease.Stage(0), bytes);
    meanwhile();
    return lease.Finish();
  }
  std::unique_ptr<Words4[]> const whole{new Words4[DivideUp(bytes, sizeof(Words4))]};
  make(whole.get());
  Upload(to, whole.get(), bytes, threads);
  meanwhile();
}

void Download(void* to, void const* from, std::size_t bytes, int threads) {
  if (bytes == 0) return;
  Lease lease{std::min(bytes, kStageBytes), bytes > kSmallBytes};
  int const copiers = std::clamp(threads, 1, kMostPageCopiers);
  if (lease.Pinned() && bytes >= copiers * kHugePageBytes) {
    return DownloadByPages(to, from, bytes, copiers, &lease);
  }
  auto const pieces = static_cast<std::int64_t>(DivideUp(bytes, kStageBytes));
  auto const size_of = [&](std::int64_t piece) {
    return std::min(kStageBytes, bytes - piece * kStageBytes);
  };
  auto const request = [&](std::int64_t piece) {
    lease.For(piece).Copy(lease.Stage(piece), static_cast<char const*>(from) + piece * kStageBytes,
                          size_of(piece));
  };
  request(0);
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    if (piece + 1 < pieces) request(piece + 1);
    lease.For(piece).Wait();
    char const* stage = lease.Stage(piece);
    char* out = static_cast<char*>(to) + piece * kStageBytes;
    ParallelFor(static_cast<std::int64_t>(size_of(piece)), kBytesPerTask, threads,
                [&](std::int64_t begin, std::int64_t end) {
                  std::memcpy(out + begin, stage + begin, end - begin);
                });
  }
}

}  // namespace sapwood::runtime
