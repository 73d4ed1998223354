#include "dispatch/booster_state.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <string>
#include <utility>

#include "sapwood/error.h"

namespace sapwood::dispatch {
namespace {

/// As many as XGBoost's own cache holds. Threads that have ended leave theirs behind.
constexpr std::size_t kMostHeldMargins = 64;

}  // namespace

struct BoosterState::Training : MatrixDependent {
  void Release() override {
    trainer.reset();
    setup.bins.reset();
  }

  TrainerSetup setup;
  std::unique_ptr<Trainer> trainer;
};

bool BoosterState::IsCurrent(TrainerSetup const& setup, std::uint64_t* seed) const {
  bool current = false;
  if (training_ != nullptr) {
    std::lock_guard const lock{training_->mutex};
    TrainerSetup const& held = training_->setup;
    current =
        held.bins == setup.bins && held.params == setup.params && held.workers == setup.workers;
  }
  if (setup.peers == nullptr) return current;
  std::int64_t most[] = {current ? 0 : 1, static_cast<std::int64_t>(*seed)};
  setup.peers->Max({most, std::size(most)});
  *seed = most[1];
  return most[0] == 0;
}

bool BoosterState::Grow(Device const& device, MatrixState* matrix, TrainerSetup setup, Round round,
                        std::function<void()> const& starting) {
  bool const current = IsCurrent(setup, &round.seed);
  // It is given back only if the round succeeds.
  std::shared_ptr<Training> training = std::move(training_);
  if (!current) {
    training = std::make_shared<Training>();
    training->trainer = device.engine->MakeTrainer(setup.bins, setup.params, setup.peers);
    training->setup = std::move(setup);
    matrix->Adopt(training);
  }
  starting();
  try {
    training->trainer->Grow(round);
  } catch (Unsupported const& reason) {
    if (training->setup.peers == nullptr || training->setup.peers->GaveUp()) throw;
    throw std::runtime_error{std::string{"Sapwood stopped partway through a distributed round: "} +
                             reason.what()};
  }
  training_ = std::move(training);
  return !current;
}

std::shared_ptr<Model> BoosterState::ModelOn(Device const& device, Trees const& trees) {
  std::unique_lock lock{mutex_};
  if (std::tuple const home{device, trees.features, trees.outputs};
      model_ == nullptr || home != model_home_) {
    model_ = device.engine->MakeModel(device.ordinal, trees.features, trees.outputs);
    model_home_ = home;
  }
  std::shared_ptr<Model> model = model_;
  lock.unlock();
  model->Extend(trees.range.end, trees.read, trees.threads);
  return model;
}

void BoosterState::Predict(Device const& device, Trees const& trees, Table const& table,
                           Margins margins) {
  ModelOn(device, trees)->Predict(table, trees.range, margins, trees.threads);
}

void BoosterState::Leaves(Device const& device, Trees const& trees, Table const& table,
                          AllocateOutput const& allocate) {
  ModelOn(device, trees)->PredictLeaves(table, trees.range, allocate, trees.threads);
}

void BoosterState::Explain(Device const& device, Trees const& trees, Table const& table,
                           bool interactions, Intercepts intercepts,
                           AllocateOutput const& allocate) {
  auto const explain = interactions ? &Model::ShapInteractions : &Model::ShapValues;
  ((*ModelOn(device, trees)).*explain)(table, trees.range, intercepts, allocate, trees.threads);
}

std::shared_ptr<HeldMargins> BoosterState::MarginsOf(MatrixState* matrix, bool add) {
  std::lock_guard const lock{mutex_};
  std::shared_ptr<HeldMargins> found;
  auto const is_gone = [&](std::shared_ptr<HeldMargins> const& held) {
    std::lock_guard const own{held->mutex};
    if (held->matrix == matrix && held->thread == std::this_thread::get_id()) found = held;
    return held->matrix == nullptr;
  };
  margins_.erase(std::remove_if(margins_.begin(), margins_.end(), is_gone), margins_.end());
  if (found == nullptr && add) {
    if (margins_.size() == kMostHeldMargins) margins_.erase(margins_.begin());
    found = margins_.emplace_back(std::make_shared<HeldMargins>());
    found->matrix = matrix;
    found->thread = std::this_thread::get_id();
    matrix->Adopt(found);
  }
  std::int64_t const version = matrix->margins_version;
  if (found != nullptr && std::exchange(found->margins_version, version) != version)
    found->rounds = -1;
  return found;
}

void BoosterState::DropMargins() {
  std::lock_guard const lock{mutex_};
  margins_.clear();
}

void BoosterState::ForgetTrees() {
  std::lock_guard const lock{mutex_};
  margins_.clear();
  model_.reset();
}

}  // namespace sapwood::dispatch
