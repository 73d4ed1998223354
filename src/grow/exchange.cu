#include "grow/exchange.h"
#include "runtime/kernel.cuh"
#include "runtime/transfer.h"

namespace sapwood {
namespace {

/// A thread moves one sum between its histogram and the message to all-reduce. That holds the
/// pass's built histograms, and at the roots their totals too, which spares those an all-reduce.
struct PackBuilt {
  static constexpr int kThreads = 256;
  GrowView g;
  Pass pass;
  std::int64_t histogram_sums;
  std::int64_t first;
  std::int64_t count;
  Sum* packed;
  bool unpacks;

  [[nodiscard]] SAPWOOD_DEVICE Sum& Own(std::int64_t i) const {
    if (i >= histogram_sums) return g.root_sums[i - histogram_sums];
    std::int64_t const sums_each = std::int64_t{g.bins.total_bins} * g.targets;
    auto const built = static_cast<std::uint32_t>(i / sums_each);
    std::int32_t const histogram =
        pass.kind == kTransientJob
            ? pass.HistogramOf(g, built / 2, static_cast<int>(built % 2))
            : pass.HistogramOf(g, built, g.nodes[pass.FirstNode(built)].derived ? 1 : 0);
    return g.Histogram(histogram, 0)[i - built * sums_each];
  }

  SAPWOOD_DEVICE void operator()() const {
    if (GridThread() >= count) return;
    Sum& own = Own(first + GridThread());
    if (unpacks) {
      own = packed[GridThread()];
    } else {
      packed[GridThread()] = own;
    }
  }
};

}  // namespace

Exchange::Exchange(Peers* peers, GrowPlan const& plan, BinsView const& bins) : peers_{peers} {
  if (peers == nullptr) return;
  std::int64_t const histograms = Max(plan.kept_histograms, plan.scratch_histograms);
  std::int64_t const sums = (histograms * bins.total_bins + plan.trees_in_flight) * plan.targets;
  packed_ = Buffer<Sum>(Min<std::int64_t>(sums, plan.message_bytes / sizeof(Sum)));
}

void Exchange::Add(void* words, std::size_t bytes, int threads) {
  if (peers_ == nullptr || bytes == 0) return;
  std::size_t const count = bytes / sizeof(std::int64_t);
  if (peers_->SumsOnDevice()) {
    peers_->Sum({static_cast<std::int64_t*>(words), count}, Memory::kDevice);
    return;
  }
  if (on_host_.size() < count) on_host_.resize(count);
  runtime::Wait();
  runtime::Download(on_host_.data(), words, bytes, threads);
  peers_->Sum({on_host_.data(), count}, Memory::kHost);
  runtime::Upload(words, on_host_.data(), bytes, threads);
}

void Exchange::AddHistograms(GrowView const& g, Pass const& pass, int threads) {
  if (peers_ == nullptr) return;
  std::int64_t const histogram_sums = std::int64_t{pass.kind == kTransientJob ? 2 : 1} *
                                      pass.max_jobs * g.bins.total_bins * g.targets;
  std::int64_t const sums = histogram_sums + (pass.depth == 0 ? g.trees * g.targets : 0);
  auto const room = static_cast<std::int64_t>(packed_.size());
  for (std::int64_t first = 0; first < sums; first += room) {
    PackBuilt kernel{g,    pass, histogram_sums, first, Min(room, sums - first), packed_.data(),
                     false};
    Launch(kernel, DivideUp(kernel.count, PackBuilt::kThreads));
    Add(kernel.packed, kernel.count * sizeof(Sum), threads);
    kernel.unpacks = true;
    Launch(kernel, DivideUp(kernel.count, PackBuilt::kThreads));
  }
}

}  // namespace sapwood
