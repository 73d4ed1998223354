#include <algorithm>
#include <limits>
#include <vector>

#include "predict/walk.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// Appends one array of each new tree, and returns where each starts, then the end.
template <typename T>
std::vector<std::uint32_t> Append(Span<FlatTree const> trees, std::vector<T> FlatTree::* member,
                                  std::uint32_t used, Buffer<T>* to, int threads) {
  std::vector<std::uint32_t> starts{used};
  for (FlatTree const& tree : trees) {
    std::size_t const end = starts.back() + (tree.*member).size();
    if (end > std::numeric_limits<std::uint32_t>::max()) {
      throw Unsupported{"the model has more than 2^32 nodes or values"};
    }
    starts.push_back(static_cast<std::uint32_t>(end));
  }
  to->Grow(starts.back());
  runtime::Upload(to->data() + used, starts.back() - used, sizeof(T), threads,
                  [&](std::int64_t begin, std::int64_t end, void* out) {
                    auto tree = std::upper_bound(starts.begin(), starts.end(), used + begin) - 1;
                    for (std::int64_t at = begin; at < end; ++tree) {
                      std::int64_t const count = std::min<std::int64_t>(end, tree[1] - used) - at;
                      auto const& values = trees[tree - starts.begin()].*member;
                      std::copy_n(values.begin() + (used + at - *tree), count,
                                  static_cast<T*>(out) + (at - begin));
                      at += count;
                    }
                  });
  return starts;
}

}  // namespace

void WalkForest::CatchUp(Forest const& forest, int threads) {
  Span<FlatTree const> const fresh{forest.Trees().data() + count_, forest.Trees().size() - count_};
  auto const nodes = Append(fresh, &FlatTree::nodes, end_.first_node, &nodes_, threads);
  auto const words =
      Append(fresh, &FlatTree::categories, end_.first_category_word, &categories_, threads);
  auto const values =
      Append(fresh, &FlatTree::leaf_vectors, end_.first_leaf_value, &leaf_vectors_, threads);
  std::vector<WalkTree> trees(fresh.size());
  for (std::size_t i = 0; i < fresh.size(); ++i) {
    trees[i] = {nodes[i], words[i], values[i], fresh[i].HasVectorLeaves() ? -1 : fresh[i].output};
    in_turn_ = in_turn_ && trees[i].output == static_cast<int>((count_ + i) % forest.Outputs());
  }
  trees_.Grow(forest.Trees().size());
  runtime::Copy(trees_.data() + count_, trees.data(), trees.size() * sizeof(WalkTree));
  runtime::Wait();  // Other threads read these.
  end_ = {nodes.back(), words.back(), values.back(), 0};
  count_ = static_cast<int>(forest.Trees().size());
}

}  // namespace sapwood
