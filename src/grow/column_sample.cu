#include <cmath>

#include "grow/filter.h"
#include "grow/stages.h"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A block draws one mask. Each feature gets a distinct random ticket, exponential with its weight
/// as the rate, and the lowest `keep` win: a draw without replacement. Bisection finds the cut-off.
struct DrawColumns {
  static constexpr int kThreads = 1024;
  static constexpr int kFeaturesPerThread = 4;
  GrowView g;
  MaskOf owner;
  int depth;
  std::uint32_t keep;
  float const* weights;

  [[nodiscard]] SAPWOOD_DEVICE std::uint64_t Ticket(std::uint64_t key, int feature) const {
    constexpr float kLeastWeight = 1e-6F;
    std::uint64_t ticket = Draw(key, feature) >> 33;
    if (weights != nullptr) {
      ticket = BitCast<std::uint32_t>(-logf(DrawUniform(key, feature)) /
                                      Max(weights[feature], kLeastWeight));
    }
    return ticket << 32 | static_cast<std::uint32_t>(feature);
  }

  SAPWOOD_DEVICE void DrawMask(std::uint64_t key, std::uint32_t const* from, int tree,
                               std::uint32_t* mask) const {
    auto const wins = [&](int feature, std::uint64_t cut_off) {
      return feature < g.bins.features && InMask(from, g.filter.words, tree, feature) &&
             Ticket(key, feature) < cut_off;
    };
    std::uint64_t cut_off = 0;
    std::uint32_t winners = 0;
    for (std::uint64_t bit = std::uint64_t{1} << 62; winners != keep && bit != 0; bit /= 2) {
      std::uint32_t count = 0;
      for (int f = ThreadIndex(); f < g.bins.features; f += BlockSize()) {
        count += wins(f, cut_off | bit) ? 1 : 0;
      }
      count = BlockReduce(count, Plus{}, SharedMemory<WaveTotals<std::uint32_t>>());
      if (count <= keep) {
        cut_off |= bit;
        winners = count;
      }
    }
    for (int first = 0; first < g.bins.features; first += BlockSize()) {
      int const feature = first + ThreadIndex();
      std::uint64_t const votes = Ballot(wins(feature, cut_off));
      if (feature % 32 == 0 && feature < g.bins.features) {
        mask[feature / 32] = static_cast<std::uint32_t>(votes >> Lane());
      }
    }
  }

  SAPWOOD_DEVICE void operator()() const {
    FeatureFilter const& f = g.filter;
    Level const& level = g.control->levels[depth & 1];
    std::int64_t const masks = owner == MaskOf::kNode ? level.nodes : g.trees;
    for (std::int64_t i = BlockIndex(); i < masks; i += BlockCount()) {
      if (owner == MaskOf::kNode) {
        Node const& node = g.nodes[level.first_node + i];
        DrawMask(Draw(node.key, 2), f.by_level != nullptr ? f.by_level : f.by_tree, node.tree,
                 f.by_node + i * f.words);
      } else if (owner == MaskOf::kLevel) {
        DrawMask(Draw(Draw(g.tree_states[i].key, kForLevelColumns), depth), f.by_tree,
                 static_cast<int>(i), f.by_level + i * f.words);
      } else {
        DrawMask(Draw(g.tree_states[i].key, kForTreeColumns), nullptr, 0, f.by_tree + i * f.words);
      }
    }
  }
};

}  // namespace

void SampleColumns(GrowView const& g, MaskOf owner, int depth, int keep, float const* weights,
                   std::int64_t max_nodes) {
  auto const& limits = runtime::CurrentLimits();
  int const threads =
      Min(DrawColumns::kThreads,
          RoundUp(DivideUp(g.bins.features, DrawColumns::kFeaturesPerThread), limits.wave_size));
  std::int64_t const resident = limits.processors * DivideUp(limits.threads_per_processor, threads);
  Launch(DrawColumns{g, owner, depth, static_cast<std::uint32_t>(keep), weights},
         Min<std::int64_t>(owner == MaskOf::kNode ? max_nodes : g.trees, resident),
         sizeof(WaveTotals<std::uint32_t>), threads);
}

}  // namespace sapwood
