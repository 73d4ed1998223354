#include "runtime/transfer.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/context.h"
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
