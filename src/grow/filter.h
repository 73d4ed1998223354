// Which rows a tree learns from, and which features a node may split on.
#pragma once

#include "grow/state.h"
#include "primitives/random.h"

namespace sapwood {

/// What each stream of a tree's random numbers is for.
enum Purpose : std::uint8_t { kForRows, kForTreeColumns, kForLevelColumns, kForNodes };

class RowChooser {
 public:
  SAPWOOD_HOST_DEVICE RowChooser(GrowView const& g, int tree)
      : sample_{g.sample},
        key_{Draw(g.tree_states[tree].key + g.sample.worker, kForRows)},
        column_{g.tree_states[tree].column} {}

  [[nodiscard]] SAPWOOD_HOST_DEVICE bool Keeps(std::int64_t row) const {
    if (sample_.fraction >= 1) return true;
    float const chance = sample_.probabilities == nullptr
                             ? sample_.fraction
                             : sample_.probabilities[row * sample_.columns + column_];
    return DrawUniform(key_, row) < chance;
  }

 private:
  RowSample const& sample_;
  std::uint64_t key_;
  int column_;
};

SAPWOOD_HOST_DEVICE bool InMask(std::uint32_t const* masks, int words, std::int64_t mask,
                                int feature) {
  return masks == nullptr || (masks[mask * words + feature / 32] >> (feature % 32) & 1) != 0;
}

SAPWOOD_HOST_DEVICE bool InTree(GrowView const& g, int tree, int feature) {
  return InMask(g.filter.by_tree, g.filter.words, tree, feature);
}

/// True if the path has the feature already, or some set holds it and all that the path has.
SAPWOOD_HOST_DEVICE bool MayInteract(GrowView const& g, int node, int feature) {
  if (g.filter.sets == nullptr || g.nodes[node].parent < 0) return true;
  std::int64_t const words = g.filter.set_words;
  for (int word = 0; word < words; ++word) {
    std::uint32_t sets = g.filter.sets[feature * words + word];
    for (int above = g.nodes[node].parent; above >= 0; above = g.nodes[above].parent) {
      if (g.nodes[above].feature == feature) return true;
      sets &= g.filter.sets[g.nodes[above].feature * words + word];
    }
    if (sets != 0) return true;
  }
  return false;
}

SAPWOOD_HOST_DEVICE bool MaySplit(GrowView const& g, int depth, int node, int feature) {
  FeatureFilter const& filter = g.filter;
  if (filter.by_node != nullptr) {
    std::int64_t const mask = node - std::int64_t{g.control->levels[depth & 1].first_node};
    if (!InMask(filter.by_node, filter.words, mask, feature)) return false;
  } else if (filter.by_level != nullptr || filter.by_tree != nullptr) {
    std::uint32_t const* masks = filter.by_level != nullptr ? filter.by_level : filter.by_tree;
    if (!InMask(masks, filter.words, g.nodes[node].tree, feature)) return false;
  }
  return MayInteract(g, node, feature);
}

}  // namespace sapwood
