#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "close.h"
#include "predict/heaps.h"
#include "reference_model.h"
#include "runtime/buffer.h"
#include "runtime/context.h"
#include "sapwood/error.h"
#include "setting.h"

namespace sapwood::test {
namespace {

constexpr double kMarginTolerance = 1e-5;

std::vector<float> Predict(Model* model, TestForest const& forest, TestRows const& rows,
                           TreeRange range) {
  std::vector<float> margins(std::int64_t{rows.rows} * forest.outputs);
  model->Predict(rows.View(), range, {margins.data()}, 1);
  return margins;
}

void CheckWalk(TestForest const& forest, int row_count, TreeRange range) {
  SCOPED_TRACE(testing::Message() << row_count << " rows");
  Setting const no_heaps{"_SAPWOOD_HEAPS", 0};
  TestRows const rows = forest.Rows(row_count);
  auto const model = forest.OnDevice();
  EXPECT_TRUE(Close(Predict(model.get(), forest, rows, range), forest.Margins(rows, range),
                    kMarginTolerance));
  std::vector<int> expected;
  for (int row = 0; row < row_count; ++row) {
    for (int i = range.begin; i < range.end; ++i) {
      expected.push_back(LeafFor(forest.trees[i], rows[row]));
    }
  }
  std::vector<float> leaves;
  model->PredictLeaves(rows.View(), range,
                       Into(&leaves, std::int64_t{row_count} * (range.end - range.begin)), 1);
  EXPECT_TRUE(Close(leaves, expected, 0));
}

void CheckWalk(TestForest const& forest, int row_count) {
  CheckWalk(forest, row_count, forest.All());
}

Forest Flattened(TestForest const& forest) {
  Forest flat{forest.features, forest.outputs};
  flat.Extend(forest.All().end, [&](int i) { return forest.trees[i]; }, 1);
  return flat;
}

/// Launches the heap kernel itself, so no other can answer for it. Returns the heaps' shape.
HeapView CheckHeaps(TestForest const& forest, int row_count) {
  SCOPED_TRACE(testing::Message() << row_count << " rows");
  Forest const flat = Flattened(forest);
  auto const heaps = HeapForest::Make(flat, forest.All(), 1);
  if (heaps == nullptr) {
    ADD_FAILURE() << "no heaps were made";
    return {};
  }
  TestRows const rows = forest.Rows(row_count);
  Buffer<float> const values{rows.values};
  Buffer<std::int32_t> const features{flat.FeatureOfColumn()};
  Buffer<float> const margins{std::vector<float>(std::int64_t{row_count} * forest.outputs)};
  WalkHeaps(heaps->View(),
            {values.data(), row_count, flat.Columns(), NaN(), forest.features, 1, features.data()},
            margins.data());
  EXPECT_TRUE(Close(margins.ToHost(), forest.Margins(rows, forest.All()), kMarginTolerance));
  Setting const no_heaps{"_SAPWOOD_HEAPS", 0};
  EXPECT_TRUE(margins.ToHost() == Predict(forest.OnDevice().get(), forest, rows, forest.All()))
      << "the two kernels' bits differ";
  return heaps->View();
}

TEST(Walk, FullAndPartialTiles) {
  TestForest const forest{{3, 5, 6}};
  for (int const rows : {1, 31, 256, 257, 700}) CheckWalk(forest, rows);
}

TEST(Walk, SpreadsManyTreesOverFewRows) {
  TestForest const forest{{1100, 2, 5}};
  for (int const rows : {1, 9}) CheckWalk(forest, rows);
}

TEST(Walk, Categories) { CheckWalk(TestForest{{9, 6, 5, 1, 0.2, 3}}, 150); }

TEST(Walk, LoneLeavesAndDepth200) {
  CheckWalk(TestForest{{3, 0, 2}}, 5);
  CheckWalk(TestForest{{3, 200, 50, 1, 0.9}}, 40);
}

TEST(Walk, ClassesAndVectorLeaves) {
  CheckWalk(TestForest{{14, 4, 5, 7}}, 70);
  CheckWalk(TestForest{{5, 4, 5, 3, 0.2, 1, true}}, 70);
}

TEST(Walk, WeightsAndRanges) {
  TestForest forest{{6, 4, 5, 2}};
  forest.weights = {0.5F, 2, 0.1F, 1, 0, 0.7F};
  CheckWalk(forest, 40, {2, 5, forest.weights});
}

TEST(Walk, WideRowsWithAndWithoutATile) {
  CheckWalk(TestForest{{150, 4, 700}}, 35);
  CheckWalk(TestForest{{2, 7, 700}}, 35);
}

TEST(Heaps, FullAndPartialTiles) {
  TestForest const forest{{9, 5, 6}};
  for (int const rows : {1, 64, 65, 1400}) {
    HeapView const view = CheckHeaps(forest, rows);
    EXPECT_TRUE(view.tails == nullptr && view.sets == nullptr);
  }
}

TEST(Heaps, Tails) { EXPECT_NE(CheckHeaps(TestForest{{6, 30, 8, 1, 0.6}}, 200).tails, nullptr); }

TEST(Heaps, TailsOfEachLength) {
  for (int const depth : {13, 14, 15, 16}) {
    EXPECT_NE(CheckHeaps(TestForest{{2, depth, 9, 1, 0.3}}, 300).tails, nullptr);
  }
}

TEST(Heaps, ALeafThatIsNaNIsNoLink) {
  TestForest forest{{1, 30, 8, 1, 0.6}};
  for (TreeNode& node : forest.trees[0].nodes) {
    if (node.left < 0) node.value = BitCast<float>(~0U);
  }
  auto const heaps = HeapForest::Make(Flattened(forest), forest.All(), 1);
  ASSERT_NE(heaps->View().tails, nullptr);
  Buffer<float> const values{forest.Rows(1).values};
  Buffer<float> const margin{std::vector<float>(1)};
  WalkHeaps(heaps->View(), {values.data(), 1, 8, NaN(), 8, 1, nullptr}, margin.data());
  EXPECT_TRUE(IsNaN(margin.ToHost()[0]));
}

TEST(Heaps, Categories) {
  HeapView const view = CheckHeaps(TestForest{{7, 5, 5, 1, 0.2, 3}}, 200);
  EXPECT_TRUE(view.tails == nullptr && view.sets != nullptr);
}

TEST(Heaps, TailsAndCategories) {
  HeapView const view = CheckHeaps(TestForest{{7, 30, 8, 1, 0.6, 4}}, 200);
  EXPECT_TRUE(view.tails != nullptr && view.sets != nullptr);
}

TEST(Heaps, WeightedClassesOverSeveralLoads) {
  TestForest forest{{15, 8, 40, 3}};
  for (int i = 0; i < 15; ++i) forest.weights.push_back(0.3F + 0.1F * static_cast<float>(i));
  HeapView const view = CheckHeaps(forest, 130);
  EXPECT_GT(view.groups, view.groups_per_load);
}

TEST(Heaps, LoneLeaves) { EXPECT_EQ(CheckHeaps(TestForest{{5, 0, 2}}, 3).depth, 1); }

TEST(Heaps, DeclineVectorLeaves) {
  TestForest const forest{{8, 3, 4, 2, 0.2, 0, true}};
  EXPECT_EQ(HeapForest::Make(Flattened(forest), forest.All(), 1), nullptr);
}

TEST(Predict, AddsToTheMarginsChunkByChunk) {
  Setting const chunks{"_SAPWOOD_CHUNK_ROWS", 48};
  TestForest const forest{{6, 4, 5, 2}};
  TestRows const rows = forest.Rows(200);
  std::vector<double> expected = forest.Margins(rows, forest.All());
  std::vector<float> on_host(expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] += on_host[i] = static_cast<float>(i % 7);
  Buffer<float> const on_device{on_host};
  auto const model = forest.OnDevice();
  model->Predict(rows.View(), forest.All(), {on_host.data()}, 1);
  model->Predict(rows.View(), forest.All(), {on_device.data(), Memory::kDevice}, 1);
  EXPECT_TRUE(Close(on_host, expected, kMarginTolerance));
  EXPECT_TRUE(on_device.ToHost() == on_host);
}

void Apply(Link link, int outputs, std::vector<double>* margins) {
  for (auto row = margins->begin(); link != Link::kIdentity && row != margins->end();
       row += outputs) {
    std::transform(row, row + outputs, row, [](double margin) { return std::exp(margin); });
    double const total = std::accumulate(row, row + outputs, 0.0);
    if (link == Link::kExp) continue;
    std::transform(row, row + outputs, row,
                   [&](double odds) { return odds / (link == Link::kSoftmax ? total : 1 + odds); });
  }
}

void CheckEnds(TestForest const& forest, int row_count, TreeRange range, Link link,
               bool by_output) {
  std::vector<float> const bases{0.5F, by_output ? -1 : 0.5F, by_output ? 2 : 0.5F};
  Buffer<float> const device_bases{bases};
  TestRows const rows = forest.Rows(row_count);
  std::vector<double> expected = forest.Margins(rows, range);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += bases[i % forest.outputs];
  Apply(link, forest.outputs, &expected);
  Buffer<float> const out{std::vector<float>(expected.size(), NaN())};
  BaseScore const start = by_output ? BaseScore{0, device_bases.data()} : BaseScore{bases[0]};
  forest.OnDevice()->Predict(rows.View(), range, {out.data(), Memory::kDevice, start, link}, 1);
  EXPECT_TRUE(Close(out.ToHost(), expected, kMarginTolerance));
}

TEST(Predict, StartsFromBaseScoresAndEndsWithALink) {
  TestForest const few{{6, 3, 5, 3}};
  TestForest const many{{600, 1, 5, 3}};
  TestForest const one_output{{1100, 1, 5}};
  int const heap_rows = 64 * runtime::CurrentLimits().processors + 3;
  for (Link const link : {Link::kIdentity, Link::kSigmoid, Link::kExp, Link::kSoftmax}) {
    SCOPED_TRACE(testing::Message() << "link " << static_cast<int>(link));
    for (int const heaps : {0, 1}) {
      Setting const setting{"_SAPWOOD_HEAPS", heaps};
      CheckEnds(few, heap_rows, few.All(), link, true);
      CheckEnds(few, 256, few.All(), link, false);
      CheckEnds(few, heap_rows, {3, 3, {}}, link, true);
    }
    CheckEnds(many, 3, many.All(), link, true);
    for (TreeRange const range : {TreeRange{0, 1100, {}}, {7, 80, {}}, {5, 5, {}}}) {
      CheckEnds(one_output, 2, range, link, false);
    }
  }
}

TEST(Predict, FollowsAForestThatGainsTreesAndFeatures) {
  TestForest const forest{{12, 3, 90}};
  TestRows const rows = forest.Rows(20);
  TestForest const empty{{0, 0, 90}};
  auto const model = empty.OnDevice();
  for (int const trees : {1, 2, 7, 12}) {
    model->Extend(trees, [&](int i) { return forest.trees[i]; }, 1);
    TreeRange const range{0, trees, {}};
    EXPECT_TRUE(Close(Predict(model.get(), forest, rows, range), forest.Margins(rows, range),
                      kMarginTolerance));
  }
}

TEST(Predict, RejectsMalformedTrees) {
  using Damage = void (*)(Tree*);
  Damage const damages[] = {
      [](Tree* tree) { tree->nodes.clear(); },
      [](Tree* tree) { tree->output = 1; },
      [](Tree* tree) { tree->nodes[0].feature = 3; },
      [](Tree* tree) { tree->nodes[0].right = 99; },
      [](Tree* tree) { tree->nodes[1].left = 0; },
      [](Tree* tree) { tree->nodes[0].category_words = 99; },
      [](Tree* tree) { tree->leaf_vectors = {1}, tree->nodes.back().offset = 1; },
  };
  for (Damage const damage : damages) {
    TestForest forest{{1, 2, 3, 1, 0, 3}};
    damage(forest.trees.data());
    EXPECT_THROW(static_cast<void>(forest.OnDevice()), InvalidInput);
  }
}

}  // namespace
}  // namespace sapwood::test
