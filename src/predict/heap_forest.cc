#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "predict/heaps.h"
#include "primitives/category_set.h"
#include "primitives/search.h"
#include "runtime/context.h"
#include "runtime/parallel.h"
#include "runtime/transfer.h"

namespace sapwood {
namespace {

constexpr std::uint32_t kMaxCodes = 0xfff0;

/// What the trees ask of each column.
struct Demands {
  std::vector<std::vector<float>> thresholds;
  std::vector<std::uint32_t> categories;
};

/// Nothing is below NaN, just as nothing is below this.
float Threshold(FlatNode const& node) { return IsNaN(node.value) ? -Infinity() : node.value; }

void SortDistinct(std::vector<float>* values) {
  std::sort(values->begin(), values->end());
  values->erase(std::unique(values->begin(), values->end()), values->end());
}

std::optional<Demands> Survey(Forest const& forest, TreeRange const& range, int threads) {
  Demands all{std::vector<std::vector<float>>(forest.Columns()),
              std::vector<std::uint32_t>(forest.Columns())};
  std::mutex mutex;
  runtime::ParallelFor(
      range.end - range.begin, 1, threads, [&](std::int64_t begin, std::int64_t end) {
        Demands own{std::vector<std::vector<float>>(forest.Columns()),
                    std::vector<std::uint32_t>(forest.Columns())};
        for (std::int64_t i = range.begin + begin; i < range.begin + end; ++i) {
          for (FlatNode const& node : forest.Trees()[i].nodes) {
            if (node.left == 0) continue;
            if (node.Categorical()) {
              own.categories[node.Column()] =
                  std::max({own.categories[node.Column()], 32 * node.extra, 1U});
            } else {
              own.thresholds[node.Column()].push_back(Threshold(node));
            }
          }
        }
        for (auto& values : own.thresholds) SortDistinct(&values);
        std::lock_guard const lock{mutex};
        for (int c = 0; c < forest.Columns(); ++c) {
          all.thresholds[c].insert(all.thresholds[c].end(), own.thresholds[c].begin(),
                                   own.thresholds[c].end());
          all.categories[c] = std::max(all.categories[c], own.categories[c]);
        }
      });
  runtime::ParallelFor(forest.Columns(), 1, threads, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t c = begin; c < end; ++c) SortDistinct(&all.thresholds[c]);
  });
  for (int c = 0; c < forest.Columns(); ++c) {
    std::size_t const numeric = all.thresholds[c].size();
    if (numeric + all.categories[c] > kMaxCodes || (numeric != 0 && all.categories[c] != 0))
      return {};
  }
  return all;
}

/// Chooses the heaps' depth and the block's shape. False if they do not fit.
bool Shape(runtime::Limits const& limits, int deepest, std::int64_t mean_leaves, HeapView* view) {
  using T = HeapTuning;
  int filled = 1;  // The depth that an average tree would about fill.
  while (std::int64_t{1} << filled < mean_leaves) ++filled;
  bool const whole =
      deepest <= std::min(T::kMaxDepth, std::max(T::kAlwaysWholeDepth, filled + T::kSpareLevels));
  std::size_t const room = limits.shared_bytes;
  int const usual_rows = whole ? T::kUsualBlockRows : T::kTailedBlockRows;
  std::size_t const row_bytes = sizeof(std::uint32_t) * view->column_count;
  for (view->depth = whole ? std::max(1, deepest) : std::min(T::kMaxTailedDepth, filled + 1);
       view->depth > 0; --view->depth) {
    std::size_t const group_bytes = sizeof(std::uint32_t) * view->GroupWords();
    view->groups_per_load = static_cast<int>(std::max<std::size_t>(1, T::kLoadBytes / group_bytes));
    std::size_t const load_bytes = view->groups_per_load * group_bytes;
    if (load_bytes + T::kLeastBlockRows * row_bytes > room) continue;
    bool const shares = 2 * (load_bytes + usual_rows * row_bytes) < room;
    auto const fitting = static_cast<int>((room - load_bytes) / row_bytes);
    view->block_rows =
        shares ? usual_rows : std::min(kMaxBlockThreads, fitting / kMaxWaveSize * kMaxWaveSize);
    return true;
  }
  return false;
}

/// Writes one tree's heap, sets and tails.
class HeapWriter {
 public:
  HeapWriter(FlatTree const& tree, float weight, Demands const& demands)
      : tree_{tree}, weight_{weight}, demands_{demands} {}

  static std::uint32_t SetWords(std::uint32_t categories) { return DivideUp(categories + 2, 32); }

  /// One starts at each split on every second level from `depth` down.
  static std::int64_t CountTails(FlatTree const& tree, int depth) {
    std::int64_t tails = 0;
    std::size_t begin = 0;
    for (std::size_t level = 0, end = 1; level < static_cast<std::size_t>(tree.depth); ++level) {
      auto const splits = std::count_if(tree.nodes.data() + begin, tree.nodes.data() + end,
                                        [](FlatNode const& node) { return node.left != 0; });
      if (static_cast<int>(level) >= depth && (level - depth) % 2 == 0) tails += splits;
      begin = std::exchange(end, end + 2 * splits);
    }
    return tails;
  }

  /// The tree's own tails are those from `first_tail` on.
  void Write(int depth, std::uint32_t* heap, std::uint32_t* sets, Tail* tails,
             std::uint32_t first_tail) {
    sets_ = sets;
    first_link_ = kNoLink + first_tail;
    WriteHeap(0, depth, heap);
    for (std::size_t i = 0; i < tail_roots_.size(); ++i) {
      std::array<std::uint32_t, 8> words{};
      WriteHeap(tail_roots_[i], 2, words.data());
      tails[first_tail + i] = BitCast<Tail>(words);
    }
  }

 private:
  void WriteHeap(std::uint32_t root, int depth, std::uint32_t* heap) {
    // First each place takes its node's number; under a leaf, both children are that leaf again.
    std::size_t const last_level = std::size_t{1} << depth;
    heap[1] = root;
    for (std::size_t at = 1; at < last_level; ++at) {
      FlatNode const& node = tree_.nodes[heap[at]];
      heap[2 * at] = node.left == 0 ? heap[at] : node.left;
      heap[2 * at + 1] = node.left == 0 ? heap[at] : node.left + 1;
      heap[at] = node.left == 0 ? 0 : Word(node);
    }
    for (std::size_t at = last_level; at < 2 * last_level; ++at) heap[at] = Exit(heap[at]);
  }

  std::uint32_t Exit(std::uint32_t id) {
    if (tree_.nodes[id].left == 0) {
      float const value = tree_.nodes[id].value * weight_;
      return BitCast<std::uint32_t>(IsNaN(value) ? NaN() : value);
    }
    tail_roots_.push_back(id);
    return first_link_ + static_cast<std::uint32_t>(tail_roots_.size() - 1);
  }

  std::uint32_t Word(FlatNode const& node) {
    std::uint32_t const plane = 2 * node.Column() + (node.DefaultLeft() ? 0 : 1);
    if (!node.Categorical()) {
      auto const& thresholds = demands_.thresholds[node.Column()];
      auto const rank = CountAtMost(thresholds.data(), thresholds.size(), Threshold(node));
      return static_cast<std::uint32_t>(rank + 1) << 16 | plane;
    }
    std::uint32_t const categories = demands_.categories[node.Column()];
    std::uint32_t const start = used_;
    std::copy_n(tree_.categories.begin() + node.Offset(), node.extra, sets_ + start);
    if (!node.DefaultLeft()) sets_[start + (categories + 1) / 32] |= CategoryBit(categories + 1);
    used_ += SetWords(categories);
    return start << 16 | kHeapCategorical | plane;
  }

  FlatTree const& tree_;
  float weight_;
  Demands const& demands_;
  std::uint32_t* sets_{nullptr};
  std::uint32_t used_{0};
  std::uint32_t first_link_{0};
  std::vector<std::uint32_t> tail_roots_;
};

template <typename T>
Buffer<T> ToDevice(std::vector<T> const& values, int threads) {
  Buffer<T> buffer(values.size());
  runtime::Upload(buffer.data(), values.data(), buffer.bytes(), threads);
  return buffer;
}

}  // namespace

std::unique_ptr<HeapForest> HeapForest::Make(Forest const& forest, TreeRange const& range,
                                             int threads) {
  std::vector<std::vector<int>> by_output(forest.Outputs());
  int deepest = 0;
  std::int64_t nodes = 0;
  for (int i = range.begin; i < range.end; ++i) {
    FlatTree const& tree = forest.Trees()[i];
    if (tree.HasVectorLeaves()) return nullptr;
    by_output[tree.output].push_back(i);
    deepest = std::max(deepest, tree.depth);
    nodes += static_cast<std::int64_t>(tree.nodes.size());
  }
  auto result = std::make_unique<HeapForest>();
  HeapView& view = result->view_;
  view.column_count = forest.Columns();
  view.outputs = forest.Outputs();
  if (!Shape(runtime::CurrentLimits(), deepest, nodes / 2 / (range.end - range.begin), &view)) {
    return nullptr;
  }
  std::optional<Demands> const surveyed = Survey(forest, range, threads);
  if (!surveyed) return nullptr;
  Demands const& demands = *surveyed;

  struct Place {
    int tree;  // -1 for padding, whose exits are all 0.
    std::uint32_t first_tail;
    std::uint32_t first_set;
  };
  std::vector<Place> places;
  std::vector<std::int32_t> group_outputs;
  std::int64_t tail_count = deepest > view.depth ? 1 : 0;
  std::size_t set_words = 0;
  for (int output = 0; output < forest.Outputs(); ++output) {
    for (int const i : by_output[output]) {
      FlatTree const& tree = forest.Trees()[i];
      places.push_back(
          {i, static_cast<std::uint32_t>(tail_count), static_cast<std::uint32_t>(set_words)});
      if (tree.depth > view.depth) tail_count += HeapWriter::CountTails(tree, view.depth);
      if (tail_count > ~kNoLink) return nullptr;
      for (FlatNode const& node : tree.nodes) {
        if (node.Categorical())
          set_words += HeapWriter::SetWords(demands.categories[node.Column()]);
      }
      if (set_words - places.back().first_set > 0xffff || set_words >> 31 != 0) return nullptr;
    }
    places.resize(RoundUp(places.size(), kHeapsPerGroup), {-1, 0, 0});
    group_outputs.resize(places.size() / kHeapsPerGroup, output);
  }

  std::size_t const heap_words = std::size_t{2} << view.depth;
  std::vector<std::uint32_t> heaps(places.size() * heap_words);
  std::vector<std::uint32_t> sets(set_words);
  std::vector<Tail> tails(tail_count);
  runtime::ParallelFor(
      static_cast<std::int64_t>(places.size()), 1, threads,
      [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          Place const place = places[i];
          if (place.tree < 0) continue;
          heaps[i * heap_words] = place.first_set;
          HeapWriter{forest.Trees()[place.tree], WeightOf(range, place.tree), demands}.Write(
              view.depth, &heaps[i * heap_words], sets.data() + place.first_set, tails.data(),
              place.first_tail);
        }
      });
  std::vector<HeapColumn> columns;
  std::vector<float> thresholds;
  for (int c = 0; c < forest.Columns(); ++c) {
    auto const& own = demands.thresholds[c];
    columns.push_back({static_cast<std::uint32_t>(thresholds.size()),
                       static_cast<std::uint32_t>(own.size()), demands.categories[c]});
    thresholds.insert(thresholds.end(), own.begin(), own.end());
  }

  result->heaps_ = ToDevice(heaps, threads);
  result->group_outputs_ = ToDevice(group_outputs, threads);
  result->columns_ = ToDevice(columns, threads);
  result->thresholds_ = ToDevice(thresholds, threads);
  result->sets_ = ToDevice(sets, threads);
  result->tails_ = ToDevice(tails, threads);
  view.heaps = result->heaps_.data();
  view.group_outputs = result->group_outputs_.data();
  view.columns = result->columns_.data();
  view.thresholds = result->thresholds_.data();
  view.sets = result->sets_.data();
  view.tails = result->tails_.data();
  view.groups = static_cast<int>(group_outputs.size());
  return result;
}

}  // namespace sapwood
