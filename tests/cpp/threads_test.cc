// XGBoost's C API from many threads at once, with the plugin loaded. Meant for ThreadSanitizer.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <xgboost/c_api.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "random.h"
#include "sapwood/c_api.h"

extern "C" void* SapwoodPrivateModule();

namespace sapwood::test {
namespace {

constexpr int kRows = 140;
constexpr int kColumns = 4;
constexpr int kThreads = 4;
enum Kind : std::uint8_t { kMargins = 1, kShap = 2, kInteractions = 4, kLeaves = 6 };

using Handle = std::unique_ptr<void, int (*)(void*)>;
using Floats = std::vector<float>;

void Call(int status) {
  if (status != 0) throw std::runtime_error{XGBGetLastError()};
}

Floats Features(std::uint32_t seed) {
  Random random{seed};
  Floats values(std::size_t{kRows} * kColumns);
  for (float& value : values)
    value = random.Chance(0.1) ? NAN : static_cast<float>(random.Below(12));
  return values;
}

Handle Matrix(std::uint32_t seed) {
  Floats const values = Features(seed);
  Floats labels;
  for (std::size_t i = 0; i < values.size(); i += kColumns) {
    labels.push_back(std::fmax(values[i], 1.0F) * std::fmin(values[i + 1], 5.0F));
  }
  void* matrix = nullptr;
  Call(XGDMatrixCreateFromMat(values.data(), kRows, kColumns, NAN, &matrix));
  Call(XGDMatrixSetFloatInfo(matrix, "label", labels.data(), kRows));
  return {matrix, XGDMatrixFree};
}

using Update = decltype(&XGBoosterUpdateOneIter);

Handle Train(Handle const& matrix, int rounds, Update update = XGBoosterUpdateOneIter) {
  void* const matrices[] = {matrix.get()};
  void* booster = nullptr;
  Call(XGBoosterCreate(matrices, 1, &booster));
  Handle owner{booster, XGBoosterFree};
  Call(XGBoosterSetParam(booster, "device", "cuda"));
  Call(XGBoosterSetParam(booster, "max_depth", "2"));
  // ThreadSanitizer cannot see OpenMP's own synchronisation.
  Call(XGBoosterSetParam(booster, "nthread", "1"));
  for (int round = 0; round < rounds; ++round) Call(update(booster, round, matrix.get()));
  return owner;
}

std::string Saved(Handle const& booster) {
  bst_ulong size = 0;
  char const* bytes = nullptr;
  Call(XGBoosterSaveModelToBuffer(booster.get(), R"({"format": "ubj"})", &size, &bytes));
  return {bytes, size};
}

/// Margins are predicted in place, and the rest from a new matrix, so that no cache answers.
Floats Predict(Handle const& booster, Kind kind, int rounds) {
  std::string const config = R"({"training": false, "strict_shape": false, "missing": NaN,)"
                             R"( "cache_id": 0, "iteration_begin": 0, "iteration_end": )" +
                             std::to_string(rounds) + R"(, "type": )" + std::to_string(kind) + "}";
  bst_ulong const* shape = nullptr;
  bst_ulong rank = 0;
  float const* values = nullptr;
  if (kind == kMargins) {
    Floats const features = Features(0);
    std::string const array =
        R"({"version": 3, "typestr": "<f4", "shape": [)" + std::to_string(kRows) + ", " +
        std::to_string(kColumns) + R"(], "data": [)" +
        std::to_string(reinterpret_cast<std::uintptr_t>(features.data())) + ", true]}";
    Call(XGBoosterPredictFromDense(booster.get(), array.c_str(), config.c_str(), nullptr, &shape,
                                   &rank, &values));
  } else {
    Call(XGBoosterPredictFromDMatrix(booster.get(), Matrix(0).get(), config.c_str(), &shape, &rank,
                                     &values));
  }
  std::size_t size = 1;
  for (bst_ulong i = 0; i < rank; ++i) size *= shape[i];
  return {values, values + size};
}

void InParallel(std::function<void(int)> const& work) {
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back([&work, i] { EXPECT_NO_THROW(work(i)); });
  for (std::thread& thread : threads) thread.join();
}

/// How many calls of an operation ran on the emulator, if none ran elsewhere.
int Served(std::string const& operation) {
  std::string const stats = SapwoodStats();
  std::string const key = '"' + operation + R"(": {"emulator": )";
  std::size_t const at = stats.find(key);
  bool const alone = stats.find("fallback") == std::string::npos;
  return at == std::string::npos || !alone ? 0 : std::stoi(stats.substr(at + key.size()));
}

// First, so that the backend is also opened by several threads at once.
TEST(Threads, SeveralBoostersTrainAtOnce) {
  constexpr int kRounds = 2;
  int const before = Served("train");
  std::vector<std::string> found(kThreads);
  InParallel([&](int i) { found[i] = Saved(Train(Matrix(i), kRounds)); });
  EXPECT_EQ(Served("train") - before, kThreads * kRounds);
  for (int i = 0; i < kThreads; ++i) EXPECT_TRUE(found[i] == Saved(Train(Matrix(i), kRounds))) << i;
}

TEST(Threads, BoostersShareAMatrixAsPythonTrainsThem) {
  constexpr int kRounds = 5;  // Enough for a round to start early.
  auto const update =
      reinterpret_cast<Update>(dlsym(SapwoodPrivateModule(), "SapwoodXGBoosterUpdateOneIter"));
  Handle const matrix = Matrix(1);
  // XGBoost bins a matrix on first use, and that is not safe from several threads.
  std::string const expected = Saved(Train(matrix, kRounds, update));
  int const before = Served("gradient");
  InParallel([&](int) { EXPECT_TRUE(Saved(Train(matrix, kRounds, update)) == expected); });
  EXPECT_EQ(Served("gradient") - before, kThreads * kRounds);
}

TEST(Threads, ManyEvaluateOneMatrixAsPythonDoes) {
  auto const evaluate = reinterpret_cast<decltype(&XGBoosterEvalOneIter)>(
      dlsym(SapwoodPrivateModule(), "SapwoodXGBoosterEvalOneIter"));
  Handle const booster = Train(Matrix(1), 3);
  auto const line = [&](Handle const& matrix) {
    void* matrices[] = {matrix.get()};
    char const* names[] = {"held out"};
    char const* text = nullptr;
    Call(evaluate(booster.get(), 0, matrices, names, 1, &text));
    return std::string{text};
  };
  // XGBoost makes the metrics on first use, and that is not safe from several threads.
  std::string const expected = line(Matrix(2));
  int const before = Served("metric");
  Handle const matrix = Matrix(2);
  InParallel([&](int) {
    for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(line(matrix), expected);
  });
  EXPECT_EQ(Served("metric") - before, 2 * kThreads);
}

TEST(Threads, ManyPredictFromOneBooster) {
  constexpr int kRounds = 9;
  constexpr Kind kKinds[] = {kMargins, kShap, kLeaves, kInteractions};
  constexpr int kCalls = 8;
  Handle const original = Train(Matrix(1), kRounds);
  std::string const saved = Saved(original);
  // Just loaded, so that the threads race to put its trees on the device.
  void* loaded = nullptr;
  Call(XGBoosterCreate(nullptr, 0, &loaded));
  Handle const booster{loaded, XGBoosterFree};
  Call(XGBoosterLoadModelFromBuffer(loaded, saved.data(), saved.size()));
  Call(XGBoosterSetParam(loaded, "device", "cuda"));
  Call(XGBoosterSetParam(loaded, "nthread", "1"));
  // XGBoost configures a booster on first use, and that is not safe from several threads.
  int rounds = 0;
  Call(XGBoosterBoostedRounds(loaded, &rounds));
  ASSERT_EQ(rounds, kRounds);

  // Two ranges of trees, so that what is cached for one is replaced while it is in use.
  auto const call = [&](Handle const& from, int i) {
    return Predict(from, kKinds[i % 4], kRounds - i / 4);
  };
  std::vector<Floats> expected;
  expected.reserve(kCalls);
  for (int i = 0; i < kCalls; ++i) expected.push_back(call(original, i));
  int const before = Served("interactions");
  InParallel([&](int thread) {
    for (int k = 0; k < kCalls; ++k) {
      int const i = (k + 3 * thread) % kCalls;
      EXPECT_TRUE(call(booster, i) == expected[i]) << "call " << i;
    }
  });
  EXPECT_EQ(Served("interactions") - before, kThreads * kCalls / 4);
}

}  // namespace
}  // namespace sapwood::test
