#include "explain/program.h"

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "explain/compile_tree.h"
#include "explain/quadrature.h"
#include "runtime/parallel.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// Up to here every pair of columns gets a cell, which spares finding out which occur.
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

/// The host's copy of `ShapProgram::pair_cells`.
struct PairTable {
  std::int64_t columns{0};
  std::vector<std::int32_t> cells;
};

/// Writes `PartnerWords` cells for each split, as `ShapForm::kHeldPairs` describes.
void ListPartners(CompiledTree const& tree, PairTable const& table, std::int32_t* out) {
  struct Level {
    std::uint32_t column;
    int slot;
    int shadowed_slot;  // That of the last split on the same column, or its own.
  };
  std::vector<bool> on_stack(tree.splits.size());
  for (std::uint32_t const step : tree.steps) on_stack[step >> 2] = step % 4 != kSubtree;
  int const first_fork_slot = HeldStackLevels(tree.points);
  int const words = PartnerWords(tree.points);
  std::vector<Level> path;
  for (std::size_t i = 0; i < tree.splits.size(); ++i, out += words) {
    std::uint32_t const column = tree.splits[i].Column();
    auto const level = static_cast<int>(tree.splits[i].level);
    path.resize(level);
    std::fill_n(out, words, -1);
    std::int32_t const* cells = &table.cells[column * table.columns];
    int const next_slot = level == 0 ? 0 : path.back().slot + 1;
    int const slot = on_stack[i] ? level : std::max(first_fork_slot, next_slot);
    int shadowed_slot = slot;
    for (Level const above : path) {
      out[above.shadowed_slot] = -1;
      out[above.slot] = cells[above.column];
      shadowed_slot = above.column == column ? above.slot : shadowed_slot;
    }
    path.push_back({column, slot, shadowed_slot});
  }
}

/// Those of all trees whose form has them, and where each tree's start.
struct PartnerCells {
  PartnerCells() = default;
  PartnerCells(std::vector<CompiledTree> const& trees, PairTable const& table, int threads) {
    for (CompiledTree const& tree : trees) {
      std::int64_t const words = tree.form == ShapForm::kHeldPairs ? PartnerWords(tree.points) : 0;
      starts.push_back(starts.back() + words * static_cast<std::int64_t>(tree.splits.size()));
    }
    cells.reset(new std::int32_t[starts.back()]);  // NOLINT(modernize-make-unique): it would fill.
    runtime::ParallelFor(static_cast<std::int64_t>(trees.size()), 1, threads,
                         [&](std::int64_t begin, std::int64_t end) {
                           for (std::int64_t i = begin; i < end; ++i) {
                             if (starts[i + 1] == starts[i]) continue;
                             ListPartners(trees[i], table, &cells[starts[i]]);
                           }
                         });
  }

  std::vector<std::int64_t> starts{0};
  std::unique_ptr<std::int32_t[]> cells;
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

/// Lists the pairs of columns that share a path, and gives them the cells after the columns' own.
PairTable NumberPairs(std::vector<CompiledTree> const& trees, std::int64_t columns,
                      std::vector<FeaturePair>* pairs) {
  PairTable table{columns, std::vector<std::int32_t>(columns * columns, -1)};
  auto const note = [&](std::int64_t a, std::int64_t b) {
    if (a == b || table.cells[a * columns + b] >= 0) return;
    table.cells[a * columns + b] = table.cells[b * columns + a] =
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

/// Sorts the trees' walks into classes. It does not read their splits.
Arrangement Arrange(Forest const& forest, TreeRange const& range, CompiledForest const& compiled,
                    PartnerCells const& partners, ShapProgram* out) {
  std::vector<CompiledTree> const& trees = compiled.trees;
  std::uint32_t first_split = 0;
  std::vector<double> expected(forest.Outputs());
  std::vector<std::uint32_t> all_sets;
  std::vector<float> all_leaves;
  std::vector<QuadraturePoint> rules;
  std::map<int, std::uint32_t> rule_starts;
  using Key = std::tuple<int, bool, ShapForm>;
  std::map<Key, std::vector<Placed>> walks;
  std::map<Key, int> depths;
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
    Key const key{tree.points, flat.HasVectorLeaves(), tree.form};
    depths[key] = std::max(depths[key], flat.depth);
    for (int walk = 0; walk < tree.walks; ++walk) {
      walks[key].push_back(
          {&tree,
           output,
           {0, first_split, rule->second + walk * tree.points,
            static_cast<std::uint32_t>(tree.steps.data() - compiled.steps.get()), 0,
            static_cast<std::uint32_t>(tree.steps.size()),
            static_cast<std::uint32_t>(all_sets.size()),
            static_cast<std::uint32_t>(all_leaves.size()), out->pairs ? partners.starts[i] : 0}});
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
  PairTable table;
  PartnerCells partners;
  Arrangement arrangement;
  runtime::UploadWhole(
      device_splits.data(), device_splits.bytes(), threads,
      [&](void* memory) {
        compiled = CompileTrees(forest, range, pairs, threads, static_cast<RawSplit*>(memory));
        if (!pairs) return;
        table = NumberPairs(compiled.trees, columns, &column_pairs);
        partners = {compiled.trees, table, threads};
      },
      [&] { arrangement = Arrange(forest, range, compiled, partners, this); });
  Buffer<std::int32_t> const partner_cells(partners.starts.back());
  runtime::Upload(partner_cells.data(), partners.cells.get(), partner_cells.bytes(), threads);
  pair_cells = Buffer<std::int32_t>{table.cells};
  cells = columns + static_cast<std::int64_t>(column_pairs.size());
  for (std::size_t i = 0; i < classes.size(); ++i) {
    Arrangement::Class const& from = arrangement.classes[i];
    WriteRecords({from.walks.data(), device_splits.data(), sets.data(),
                  arrangement.tree_steps.data(), partner_cells.data(), arrangement.rules.data(),
                  static_cast<std::uint32_t>(from.walks.size()), from.records},
                 classes[i]);
  }
  runtime::Wait();
}

}  // namespace sapwood
