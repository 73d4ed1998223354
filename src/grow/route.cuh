// Moving rows one step down a tree.
#pragma once

#include "grow/state.h"
#include "primitives/category_set.h"
#include "runtime/kernel.cuh"

namespace sapwood {

/// The row's bin in the split's feature. A leaf reads some valid byte, which spares a branch.
template <bool kOneSlotEach>
SAPWOOD_DEVICE int RoutedBin(GrowView const& g, Route const& route, std::int64_t row) {
  if constexpr (kOneSlotEach) return g.bins.SlotBin(row, route.where, route.slot_bins);
  return route.left == 0 ? kMissingBin : g.bins.Bin(row, g.bins.feature_layout[route.where]);
}

/// 0 for left, 1 for right.
SAPWOOD_DEVICE std::uint32_t Side(GrowView const& g, std::int64_t node, Route const& route,
                                  int bin) {
  if (bin == kMissingBin) return (route.flags & Route::kDefaultLeft) != 0 ? 0 : 1;
  if ((route.flags & Route::kCategorical) != 0) {
    return HasCategory(g.node_sets + node * g.set_words, bin) ? 1 : 0;
  }
  return bin < route.bin ? 0 : 1;
}

SAPWOOD_DEVICE std::uint32_t PositionOf(GrowView const& g, int tree, std::int64_t row) {
  std::int64_t const at = tree * g.bins.rows + row;
  return g.wide_positions ? static_cast<std::uint32_t const*>(g.positions)[at]
                          : static_cast<std::uint16_t const*>(g.positions)[at];
}

SAPWOOD_DEVICE void SetPosition(GrowView const& g, int tree, std::int64_t row, std::uint32_t node) {
  std::int64_t const at = tree * g.bins.rows + row;
  if (g.wide_positions) {
    static_cast<std::uint32_t*>(g.positions)[at] = node;
  } else {
    static_cast<std::uint16_t*>(g.positions)[at] = static_cast<std::uint16_t>(node);
  }
}

/// `kRows` rows of one tree, `stride` apart, with their loads in flight together. Rows past the end
/// of the part stand in for the last.
template <bool kOneSlotEach, int kRows>
struct Step {
  std::uint32_t node[kRows];  ///< After the step.
  bool moved[kRows];
  bool listed[kRows];

  SAPWOOD_DEVICE Step(GrowView const& g, int tree, bool from_root, std::int64_t first, int stride) {
    auto const row = [&](int k) { return Min(first + k * stride, g.bins.end_row - 1); };
    Route routes[kRows];
    int bins[kRows];
    SAPWOOD_UNROLL
    for (int k = 0; k < kRows; ++k) {
      bool const own = first + k * stride < g.bins.end_row;
      node[k] = from_root || !own ? tree : PositionOf(g, tree, row(k));
    }
    SAPWOOD_UNROLL
    for (int k = 0; k < kRows; ++k) routes[k] = g.routes[node[k]];
    SAPWOOD_UNROLL
    for (int k = 0; k < kRows; ++k) bins[k] = RoutedBin<kOneSlotEach>(g, routes[k], row(k));
    SAPWOOD_UNROLL
    for (int k = 0; k < kRows; ++k) {
      std::uint32_t const side = Side(g, node[k], routes[k], bins[k]);
      moved[k] = routes[k].left != 0;
      listed[k] = (routes[k].flags >> side & 1) != 0;
      if (moved[k]) node[k] = routes[k].left + side;
    }
  }
};

}  // namespace sapwood
