// All that one booster keeps on a device: its model, its trainer, and its margins for each matrix.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "dispatch/backends.h"
#include "dispatch/matrix_state.h"

namespace sapwood::dispatch {

/// A range of the booster's trees, and how to read those that the device lacks.
struct Trees {
  std::int64_t features;
  int outputs;
  std::function<Tree(int)> read;
  TreeRange range;
  int threads;
};

/// All that a trainer depends on.
struct TrainerSetup {
  std::shared_ptr<BinnedMatrix const> bins;
  GrowParams params;
  int workers;                   ///< 0 outside a distributed job.
  std::shared_ptr<Peers> peers;  ///< Null for a lone worker.
};

/// One matrix's margins and labels, as one thread sees them.
struct HeldMargins : MatrixDependent {
  void Release() override {
    scores.reset();
    matrix = nullptr;
  }

  MatrixState const* matrix{nullptr};
  std::thread::id thread;
  Device device;
  std::shared_ptr<Scores> scores;
  int rounds{-1};  ///< That the margins hold; negative while they hold nothing whole.
  std::int64_t labels_version{-1};
  std::int64_t margins_version{-1};
};

/// Threads may predict, explain and evaluate at once. Calls throw `Unsupported` and never fall
/// back.
class BoosterState {
 public:
  /// Peers agree on the seed. The round's margins stay as they are until `starting` is called.
  /// Returns whether it made a new trainer.
  bool Grow(Device const& device, MatrixState* matrix, TrainerSetup setup, Round round,
            std::function<void()> const& starting);

  void Predict(Device const& device, Trees const& trees, Table const& table, Margins margins);
  void Leaves(Device const& device, Trees const& trees, Table const& table,
              AllocateOutput const& allocate);
  void Explain(Device const& device, Trees const& trees, Table const& table, bool interactions,
               Intercepts intercepts, AllocateOutput const& allocate);

  /// This thread's margins for the matrix. If it has none: empty ones if `add`, or else null.
  std::shared_ptr<HeldMargins> MarginsOf(MatrixState* matrix, bool add);
  void DropMargins();

  /// Trees that it has seen have changed. New ones at the end need no notice.
  void ForgetTrees();

 private:
  struct Training;

  std::shared_ptr<Model> ModelOn(Device const& device, Trees const& trees);
  bool IsCurrent(TrainerSetup const& setup, std::uint64_t* seed) const;

  std::mutex mutex_;
  std::tuple<Device, std::int64_t, int> model_home_;  ///< With its features and outputs.
  std::shared_ptr<Model> model_;
  std::shared_ptr<Training> training_;
  std::vector<std::shared_ptr<HeldMargins>> margins_;
};

}  // namespace sapwood::dispatch
