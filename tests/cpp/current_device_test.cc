// Other libraries on a thread rely on its current device, so the engine must leave that alone.
#include <gtest/gtest.h>

#include <functional>
#include <thread>
#include <vector>

#include "binned_table.h"
#include "reference_model.h"
#include "runtime/device.h"
#include "sapwood/engine.h"
#include "sapwood/error.h"

namespace sapwood::test {
namespace {

/// Makes, uses and destroys each kind of object on `device`, and calls `check` after every step.
void UseEverything(int device, std::function<void(char const*)> const& check) {
  Engine const& engine = *SapwoodEngine();
  TestForest const forest{{2, 3, 4}};
  TestRows const rows = forest.Rows(20);
  std::vector<float> out(rows.rows);
  EXPECT_FALSE(engine.Describe(device).empty());
  check("describing");

  auto model = engine.MakeModel(device, forest.features, 1);
  model->Extend(2, [&](int tree) { return forest.trees[tree]; }, 1);
  check("loading trees");
  model->Predict(rows.View(), forest.All(), {out.data(), Memory::kHost}, 1);
  check("predicting");
  model.reset();
  check("destroying a model");

  std::vector<std::uint8_t> const bins(rows.rows, 0);
  BinSource const source{{{0, 2}, {0, 1}, {0}}, rows.rows, rows.rows, [&](auto const& use) {
                           use({rows.rows, DenseBins{bins.data(), 1}});
                         }};
  auto matrix = engine.Repack(device, source, 1);
  check("repacking");
  auto trainer = engine.MakeTrainer(matrix, {}, nullptr);
  std::vector<Gradient> gradients(rows.rows, {1, 1});
  Round round;
  round.gradients = gradients.data();
  round.receive = [](int, GrownTree const&) {};
  for (int i = 0; i < 4; ++i) trainer->Grow(round);  // Enough to make a graph.
  check("training");
  gradients[0].grad = NaN();
  EXPECT_THROW(trainer->Grow(round), Unsupported);
  check("failing");
  trainer.reset();
  matrix.reset();
  check("destroying a trainer");
}

TEST(CurrentDevice, IsLeftAsItWasFound) {
  if (SapwoodEngine()->DeviceCount() < 2) GTEST_SKIP() << "needs two devices";
  constexpr int kNeverChosen = -1;
  for (int const chosen : {kNeverChosen, 0, 1}) {
    std::thread{[chosen] {
      if (chosen != kNeverChosen) runtime::SetDevice(chosen);
      int const own = runtime::CurrentDevice();
      UseEverything(1 - own, [own](char const* step) {
        EXPECT_EQ(runtime::CurrentDevice(), own) << "after " << step;
      });
    }}.join();
  }
}

}  // namespace
}  // namespace sapwood::test
