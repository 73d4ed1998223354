// A model's trees in host memory, checked and put in one form for prediction and explanation.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/portable.h"
#include "sapwood/model.h"

namespace sapwood {

struct alignas(16) FlatNode {
  /// A threshold or a scalar leaf's value; else the bits of an offset into the tree's categories or
  /// leaf vectors.
  float value;
  std::uint32_t column_and_flags;
  std::uint32_t left;  ///< 0 in a leaf. The right child follows the left.
  /// A leaf's number in the model's own tree, or the words in a categorical split's set.
  std::uint32_t extra;

  static constexpr std::uint32_t kDefaultLeft = 1U << 31;
  static constexpr std::uint32_t kCategorical = 1U << 30;

  [[nodiscard]] SAPWOOD_HOST_DEVICE int Column() const {
    return static_cast<int>(column_and_flags % kCategorical);
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE bool DefaultLeft() const {
    return (column_and_flags & kDefaultLeft) != 0;
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE bool Categorical() const {
    return (column_and_flags & kCategorical) != 0;
  }
  [[nodiscard]] SAPWOOD_HOST_DEVICE std::uint32_t Offset() const {
    return BitCast<std::uint32_t>(value);
  }
};

struct FlatTree {
  std::vector<FlatNode> nodes;  ///< Breadth first.
  std::vector<float> covers;
  std::vector<std::uint32_t> categories;
  std::vector<float> leaf_vectors;
  int output{0};
  int depth{0};

  [[nodiscard]] bool HasVectorLeaves() const { return !leaf_vectors.empty(); }
};

class Forest {
 public:
  Forest(std::int64_t features, int outputs);

  /// Throws `InvalidInput`, and adds nothing, if a tree is malformed.
  void Extend(int trees, std::function<Tree(int)> const& read, int threads);

  [[nodiscard]] std::vector<FlatTree> const& Trees() const { return trees_; }
  [[nodiscard]] int Outputs() const { return outputs_; }
  [[nodiscard]] std::int64_t Features() const {
    return static_cast<std::int64_t>(column_of_.size());
  }
  /// The features in use. Never empty, and only ever appended to.
  [[nodiscard]] std::vector<std::int32_t> const& FeatureOfColumn() const { return feature_of_; }
  [[nodiscard]] std::vector<std::int32_t> const& ColumnOfFeature() const { return column_of_; }
  [[nodiscard]] int Columns() const { return static_cast<int>(feature_of_.size()); }

 private:
  int ColumnFor(int feature);
  /// Gives columns to the features that these trees name, and has the trees name those instead.
  void NameColumns(std::vector<FlatTree>* fresh, int threads);

  int outputs_;
  std::vector<FlatTree> trees_;
  std::vector<std::int32_t> feature_of_;
  std::vector<std::int32_t> column_of_;
};

inline float WeightOf(TreeRange const& range, int tree) {
  return range.weights.empty() ? 1 : range.weights[tree];
}

}  // namespace sapwood
