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

/// Up to here every pair of columns gets a cell, which spares finding out which occur.
constexpr int kAllPairsColumns = 48;
constexpr std::size_t kMaxSplits = std::size_t{1} << 29;

/// One walk of one tree, and where the tree's arrays start in the program's.
struct Placed {
  CompiledTree const* tree;
  int output;
  std::uint32_t first_point;
  std::uint32_t first_set;
  std::uint32_t first_leaf_value;
};

/// The host's copy of `ShapProgram::pair_cells`.
struct PairTable {
  std::int64_t columns{0};
  std::vector<std::int32_t> cells;
};

ShapSplit Relocate(ShapSplit split, Placed const& placed) {
  auto const shift = [](float* bits, std::uint32_t by) {
    *bits = BitCast<float>(BitCast<std::uint32_t>(*bits) + by);
  };
  split.context.first_point = placed.first_point;
  if (split.test.Is(ShapTest::kCategorical)) shift(&split.test.threshold, placed.first_set);
  if (!placed.tree->leaf_vectors.empty()) {
    for (float& value : split.weights.values) shift(&value, placed.first_leaf_value);
  }
  return split;
}

/// Writes `PartnerWords` cells for each split, as `ShapForm::kHeldPairs` describes.
void ListPartners(CompiledTree const& tree, PairTable const& table, std::int32_t* out) {
  struct Level {
    ShapSplit const* split;
    int slot;
  };
  std::vector<bool> on_stack(tree.splits.size());
  for (std::uint32_t const step : tree.steps) on_stack[step >> 2] = step % 4 != kSubtree;
  int const first_fork_slot = HeldStackLevels(tree.points);
  int const words = PartnerWords(tree.points);
  std::vector<Level> path;
  for (std::size_t i = 0; i < tree.splits.size(); ++i, out += words) {
    ShapSplit const& split = tree.splits[i];
    int const level = split.context.level;
    path.resize(level);
    std::fill_n(out, words, -1);
    std::int32_t const* cells = &table.cells[split.test.Column() * table.columns];
    for (Level const above : path) {
      out[path[above.split->context.shadows].slot] = -1;
      out[above.slot] = cells[above.split->test.Column()];
    }
    int const next_slot = level == 0 ? 0 : path.back().slot + 1;
    path.push_back({&split, on_stack[i] ? level : std::max(first_fork_slot, next_slot)});
  }
}

Buffer<std::int32_t> PartnerCells(std::vector<Placed> const& walks,
                                  std::vector<std::int64_t> const& starts, PairTable const& table,
                                  int threads) {
  std::int64_t const words = PartnerWords(walks[0].tree->points);
  Buffer<std::int32_t> cells(starts.back() * words);
  runtime::Upload(cells.data(), starts.back(), words * sizeof(std::int32_t), threads,
                  [&](std::int64_t begin, std::int64_t end, void* to) {
                    std::vector<std::int32_t> own;
                    for (auto walk = std::upper_bound(starts.begin(), starts.end(), begin) - 1;
                         *walk < end; ++walk) {
                      own.resize((walk[1] - *walk) * words);
                      ListPartners(*walks[walk - starts.begin()].tree, table, own.data());
                      std::int64_t const first = std::max(begin, *walk);
                      std::copy_n(&own[(first - *walk) * words],
                                  (std::min(end, walk[1]) - first) * words,
                                  static_cast<std::int32_t*>(to) + (first - begin) * words);
                    }
                  });
  return cells;
}

void Assemble(std::vector<Placed> walks, QuadraturePoint const* rules, PairTable const& table,
              int threads, ShapClass* out) {
  std::stable_sort(walks.begin(), walks.end(),
                   [](Placed const& a, Placed const& b) { return a.output < b.output; });
  std::vector<std::int64_t> starts{0};
  std::vector<std::uint32_t> steps;
  for (Placed const& walk : walks) {
    auto const first = static_cast<std::uint32_t>(steps.size());
    for (std::uint32_t const step : walk.tree->steps) steps.push_back(step + (starts.back() << 2));
    auto const splits = static_cast<std::uint32_t>(walk.tree->splits.size());
    out->walks.push_back({first, static_cast<std::uint32_t>(steps.size()), splits, walk.output});
    out->stack_levels = std::max(out->stack_levels, walk.tree->stack_levels);
    starts.push_back(starts.back() + splits);
    if (static_cast<std::size_t>(starts.back()) > kMaxSplits) {
      throw Unsupported{"the model has more than 2^29 splits"};
    }
  }
  out->steps = Buffer<std::uint32_t>{steps};
  Buffer<ShapSplit> const splits(starts.back());
  runtime::Upload(splits.data(), starts.back(), sizeof(ShapSplit), threads,
                  [&](std::int64_t begin, std::int64_t end, void* to) {
                    auto walk = std::upper_bound(starts.begin(), starts.end(), begin) - 1;
                    for (std::int64_t i = begin; i < end; ++i) {
                      if (i == walk[1]) ++walk;
                      Placed const& placed = walks[walk - starts.begin()];
                      static_cast<ShapSplit*>(to)[i - begin] =
                          Relocate(placed.tree->splits[i - *walk], placed);
                    }
                  });
  Buffer<std::int32_t> partners;
  if (out->form == ShapForm::kHeldPairs) partners = PartnerCells(walks, starts, table, threads);
  std::size_t const bytes = starts.back() * RecordBytes(out->points, out->form);
  out->records = Buffer<std::byte>(bytes + kRecordsPadding);
  runtime::Fill(out->records.data() + bytes, 0, kRecordsPadding);
  WriteRecords({splits.data(), partners.data(), rules, starts.back()}, out->points, out->form,
               out->records.data());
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
    for (ShapSplit const& split : tree.splits) {
      path.resize(split.context.level);
      for (std::uint32_t const above : path) note(split.test.Column(), above);
      path.push_back(split.test.Column());
    }
  }
  return table;
}

}  // namespace

ShapProgram::ShapProgram(Forest const& forest, TreeRange const& range, bool pairs, int threads)
    : pairs{pairs}, columns{forest.Columns()}, outputs{forest.Outputs()} {
  std::vector<CompiledTree> const trees = CompileTrees(forest, range, pairs, threads);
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
      walks[key].push_back({&tree, output, rule->second + walk * tree.points,
                            static_cast<std::uint32_t>(all_sets.size()),
                            static_cast<std::uint32_t>(all_leaves.size())});
      splits += static_cast<std::int64_t>(tree.splits.size());
    }
    all_sets.insert(all_sets.end(), tree.sets.begin(), tree.sets.end());
    all_leaves.insert(all_leaves.end(), tree.leaf_vectors.begin(), tree.leaf_vectors.end());
  }
  if (std::max(all_sets.size(), all_leaves.size()) >> 32 != 0) {
    throw Unsupported{"the model has more than 2^32 categories or leaf values"};
  }
  expected_values.assign(expected.begin(), expected.end());
  sets = Buffer<std::uint32_t>{all_sets};
  leaf_vectors = Buffer<float>{all_leaves};
  PairTable const table = pairs ? NumberPairs(trees, columns, &column_pairs) : PairTable{};
  pair_cells = Buffer<std::int32_t>{table.cells};
  cells = columns + static_cast<std::int64_t>(column_pairs.size());

  Buffer<QuadraturePoint> const device_rules{rules};
  for (auto& [key, placed] : walks) {
    ShapClass& added = classes.emplace_back();
    std::tie(added.points, added.vector, added.form) = key;
    added.depth = depths[key];
    Assemble(std::move(placed), device_rules.data(), table, threads, &added);
  }
  runtime::Wait();
}

}  // namespace sapwood
