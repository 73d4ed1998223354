#include "explain/program.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "explain/compile_tree.h"
#include "explain/quadrature.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// Up to here every pair of columns gets an effect, which spares finding out which occur.
constexpr int kAllPairsColumns = 48;

void CheckSplits(std::size_t splits) {
  if (splits > std::size_t{1} << 29) throw Unsupported{"the model has more than 2^29 splits"};
}

/// One walk of one tree.
struct Placed {
  CompiledTree const* tree;
  int output;
  WalkPlace place;
};

/// What the records are made from, besides the splits.
struct Arrangement {
  struct Class {
    Buffer<WalkPlace> walks;
    std::int64_t records{0};
  };
  Buffer<QuadraturePoint> rules;
  Buffer<std::uint32_t> tree_steps;
  std::vector<Class> classes;
};

/// Fills in all but the records and steps, for which it makes room.
Arrangement::Class Assemble(std::vector<Placed> walks, ShapClass* out) {
  auto const by_output = [](Placed const& a, Placed const& b) { return a.output < b.output; };
  if (!std::is_sorted(walks.begin(), walks.end(), by_output)) {
    std::stable_sort(walks.begin(), walks.end(), by_output);
  }
  std::vector<WalkPlace> places;
  places.reserve(walks.size());
  std::uint32_t next_step = 0;
  std::int64_t records = 0;
  for (Placed& walk : walks) {
    CompiledTree const& tree = *walk.tree;
    walk.place.record = static_cast<std::uint32_t>(records);
    walk.place.step = next_step;
    places.push_back(walk.place);
    auto const splits = static_cast<std::uint32_t>(tree.splits.size());
    records += splits;
    CheckSplits(records);
    next_step += walk.place.step_count;
    out->walks.push_back({walk.place.step, next_step, splits, walk.output});
    out->stack_levels = std::max(out->stack_levels, tree.stack_levels);
  }
  out->steps = Buffer<std::uint32_t>(next_step);
  std::size_t const bytes = records * RecordBytes(out->points, out->form);
  out->records = Buffer<std::byte>(bytes + kRecordsPadding);
  runtime::Fill(out->records.data() + bytes, 0, kRecordsPadding);
  return {Buffer<WalkPlace>{places}, records};
}

/// Lists the pairs of columns that share a path, and gives them the effects after the columns' own.
/// Returns `ShapProgram::pair_effects`.
std::vector<std::int32_t> NumberPairs(std::vector<CompiledTree> const& trees, std::int64_t columns,
                                      std::vector<FeaturePair>* pairs) {
  std::vector<std::int32_t> table(columns * columns, -1);
  auto const note = [&](std::int64_t a, std::int64_t b) {
    if (a == b || table[a * columns + b] >= 0) return;
    table[a * columns + b] = table[b * columns + a] =
        static_cast<std::int32_t>(columns + pairs->size());
    pairs->push_back({static_cast<std::int32_t>(a), static_cast<std::int32_t>(b)});
  };
  if (columns <= kAllPairsColumns) {
    for (std::int64_t i = 0; i < columns * columns; ++i) note(i / columns, i % columns);
    return table;
  }
  std::vector<std::uint32_t> path;
  for (CompiledTree const& tree : trees) {
    for (RawSplit const& split : tree.splits) {
      path.resize(split.level);
      for (std::uint32_t const above : path) note(split.Column(), above);
      path.push_back(split.Column());
    }
  }
  return table;
}

using ClassKey = std::tuple<int, bool, ShapForm>;

ClassKey KeyOf(CompiledTree const& tree) {
  return {tree.points, !tree.leaf_vectors.empty(), tree.form};
}

/// Classes run one after another, and with few rows a small one takes as long as a large one. So
/// its trees take the points of the largest, where those are more and their steps allow it.
void JoinSmallClasses(bool pairs, std::vector<CompiledTree>* trees) {
  constexpr std::size_t kSmallShare = 16;
  std::map<ClassKey, std::size_t> splits;
  for (CompiledTree const& tree : *trees) splits[KeyOf(tree)] += tree.splits.size();
  if (splits.size() < 2) return;
  auto const largest =
      std::max_element(splits.begin(), splits.end(),
                       [](auto const& a, auto const& b) { return a.second < b.second; });
  auto const [points, vector, form] = largest->first;
  for (CompiledTree& tree : *trees) {
    if (tree.points < points && KeyOf(tree) == ClassKey{tree.points, vector, form} &&
        RegisterHeight(tree.points, vector, pairs) == RegisterHeight(points, vector, pairs) &&
        splits[KeyOf(tree)] * kSmallShare <= largest->second) {
      tree.points = points;
    }
  }
}

/// Sorts the trees' walks into classes. It does not read their splits.
Arrangement Arrange(Forest const& forest, TreeRange const& range, CompiledForest const& compiled,
                    ShapProgram* out) {
  std::vector<CompiledTree> const& trees = compiled.trees;
  std::uint32_t first_split = 0;
  std::vector<double> expected(forest.Outputs());
  std::vector<std::uint32_t> all_sets;
  std::vector<float> all_leaves;
  std::vector<QuadraturePoint> rules;
  std::map<int, std::uint32_t> rule_starts;
  std::map<ClassKey, std::vector<Placed>> walks;
  std::map<ClassKey, int> depths;
  for (std::size_t i = 0; i < trees.size(); ++i) {
    CompiledTree const& tree = trees[i];
    FlatTree const& flat = forest.Trees()[range.begin + i];
    int const output = flat.HasVectorLeaves() ? 0 : flat.output;
    for (std::size_t k = 0; k < tree.expected_values.size(); ++k) {
      expected[output + k] += tree.expected_values[k];
    }
    if (tree.splits.empty()) continue;
    auto const [rule, fresh] = rule_starts.emplace(tree.points * tree.walks, rules.size());
    if (fresh) {
      auto const points = GaussLegendre(rule->first);
      rules.insert(rules.end(), points.begin(), points.end());
    }
    ClassKey const key = KeyOf(tree);
    depths[key] = std::max(depths[key], flat.depth);
    for (int walk = 0; walk < tree.walks; ++walk) {
      walks[key].push_back({&tree,
                            output,
                            {0, first_split, rule->second + walk * tree.points,
                             static_cast<std::uint32_t>(tree.steps.data() - compiled.steps.get()),
                             0, static_cast<std::uint32_t>(tree.steps.size()),
                             static_cast<std::uint32_t>(all_sets.size()),
                             static_cast<std::uint32_t>(all_leaves.size())}});
      out->splits += static_cast<std::int64_t>(tree.splits.size());
    }
    first_split += static_cast<std::uint32_t>(tree.splits.size());
    all_sets.insert(all_sets.end(), tree.sets.begin(), tree.sets.end());
    all_leaves.insert(all_leaves.end(), tree.leaf_vectors.begin(), tree.leaf_vectors.end());
  }
  if (std::max(all_sets.size(), all_leaves.size()) >> 32 != 0) {
    throw Unsupported{"the model has more than 2^32 categories or leaf values"};
  }
  out->expected_values.assign(expected.begin(), expected.end());
  out->sets = Buffer<std::uint32_t>{all_sets};
  out->leaf_vectors = Buffer<float>{all_leaves};

  Arrangement arrangement{
      Buffer<QuadraturePoint>{rules}, Buffer<std::uint32_t>(compiled.step_count), {}};
  runtime::Copy(arrangement.tree_steps.data(), compiled.steps.get(),
                arrangement.tree_steps.bytes());
  for (auto& [key, placed] : walks) {
    ShapClass& added = out->classes.emplace_back();
    std::tie(added.points, added.vector, added.form) = key;
    added.depth = depths[key];
    arrangement.classes.push_back(Assemble(std::move(placed), &added));
  }
  return arrangement;
}

}  // namespace

ShapProgram::ShapProgram(Forest const& forest, TreeRange const& range, bool pairs, int threads)
    : pairs{pairs}, columns{forest.Columns()}, outputs{forest.Outputs()} {
  std::size_t const split_count = CountSplits(forest, range);
  CheckSplits(split_count);
  Buffer<RawSplit> const device_splits(split_count);
  CompiledForest compiled;  // Its splits can be read only while they are made.
  std::vector<std::int32_t> table;
  Arrangement arrangement;
  runtime::UploadWhole(
      device_splits.data(), device_splits.bytes(), threads,
      [&](void* memory) {
        compiled = CompileTrees(forest, range, pairs, threads, static_cast<RawSplit*>(memory));
        if (pairs) table = NumberPairs(compiled.trees, columns, &column_pairs);
      },
      [&] {
        JoinSmallClasses(pairs, &compiled.trees);
        arrangement = Arrange(forest, range, compiled, this);
      });
  pair_effects = Buffer<std::int32_t>{table};
  effects = columns + static_cast<std::int64_t>(column_pairs.size());
  for (std::size_t i = 0; i < classes.size(); ++i) {
    Arrangement::Class const& from = arrangement.classes[i];
    WriteRecords(
        {from.walks.data(), device_splits.data(), sets.data(), arrangement.tree_steps.data(),
         pair_effects.data(), columns, arrangement.rules.data(),
         static_cast<std::uint32_t>(from.walks.size()), from.records},
        classes[i]);
  }
  runtime::Wait();
}

}  // namespace sapwood
