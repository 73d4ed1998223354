// The grown trees as one block of memory, so that one copy brings them to the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "grow/state.h"
#include "runtime/portable.h"
#include "sapwood/bins.h"
#include "sapwood/trainer.h"

namespace sapwood {

struct ReportHead {
  std::uint32_t nodes;
  Refusal refusal;
};

/// Followed by the node's leaf weights, split weights, values and categories.
struct NodeRecord {
  double cover;
  std::int32_t left;
  std::int32_t rank;
  std::int32_t feature;
  std::int32_t bin;
  float gain;
  bool default_left;
};

struct Report {
  std::byte* memory;
  int targets;
  int values;  ///< Per leaf.
  int set_words;

  [[nodiscard]] SAPWOOD_HOST_DEVICE std::size_t Bytes(std::int64_t nodes) const {
    std::size_t const words = RoundUp(2 * targets + values + set_words, 2);
    return sizeof(ReportHead) + nodes * (sizeof(NodeRecord) + 4 * words);
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE ReportHead* Head() const {
    return reinterpret_cast<ReportHead*>(memory);
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE NodeRecord* Record(std::int64_t node) const {
    return reinterpret_cast<NodeRecord*>(memory + Bytes(node));
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE float* LeafWeights(std::int64_t node) const {
    return reinterpret_cast<float*>(Record(node) + 1);
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE float* SplitWeights(std::int64_t node) const {
    return LeafWeights(node) + targets;
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE float* Values(std::int64_t node) const {
    return SplitWeights(node) + targets;
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE std::uint32_t* Set(std::int64_t node) const {
    return reinterpret_cast<std::uint32_t*>(Values(node) + values);
  }
};

/// Fills `out` with the tree under `root`, from a report in host memory, which it points into.
/// `numbers` has room for all the report's nodes, and gets the place in `out` of each of this
/// tree's.
void ReadTree(Report const& report, int root, Cuts const& cuts, bool best_first, GrownTree* out,
              std::int32_t* numbers);

}  // namespace sapwood
