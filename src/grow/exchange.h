#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "grow/plan.h"
#include "grow/state.h"
#include "runtime/buffer.h"
#include "sapwood/peers.h"

namespace sapwood {

/// Adds integer sums in device memory to the other workers'. For a lone worker it does nothing.
class Exchange {
 public:
  Exchange(Peers* peers, GrowPlan const& plan, BinsView const& bins);

  /// Pairs of 32-bit counts add as one word, since their totals fit.
  void Add(void* words, std::size_t bytes, int threads);
  /// Those that a pass built, whose `max_jobs` is exact. At depth 0 it adds `root_sums` too.
  void AddHistograms(GrowView const& g, Pass const& pass, int threads);

 private:
  Peers* peers_;
  Buffer<Sum> packed_;
  std::vector<std::int64_t> on_host_;
};

}  // namespace sapwood
