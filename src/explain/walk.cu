#include <iterator>

#include "explain/kernels.h"
#include "explain/walker.cuh"

namespace sapwood {
namespace {

constexpr int kMostShapBlocksPerProcessor = 8;
/// Beyond this a tile leaves room for too few blocks.
constexpr int kMaxTiledColumns = 64;
constexpr std::size_t kLeastTilesPerProcessor = 2;
/// A longer path is kept in device memory.
constexpr int kMaxSharedPathLevels = 24;

/// The most that leave a thread enough registers for vectors of `width` floats.
constexpr int BlocksThatFit(int width, ShapMode mode) {
  if (mode == ShapMode::kHeldPairs) return width <= 4 ? 5 : (width == 6 ? 3 : 2);
  if (width <= 3) return 6;
  return width <= 4 || (width == 6 && mode == ShapMode::kTiled) ? 5 : 4;
}

/// A block takes items, each one task for one tile of rows, until none is left. Every sum has a
/// single thread that adds to it, in an order that does not depend on which block that is.
template <int kPoints, int kOutputs, ShapMode kMode>
struct Explain {
  using Walker = ShapWalker<kPoints, kOutputs, kMode>;
  static constexpr int kThreads = kShapRows;
  static constexpr int kBlocksPerProcessor = BlocksThatFit(kPoints * kOutputs, kMode);
  ShapWork work;
  std::size_t scratch_bytes;

  SAPWOOD_DEVICE void Serve(ShapTask const& task, std::int64_t row) const {
    auto* stack = reinterpret_cast<Words4*>(work.scratch + BlockIndex() * scratch_bytes);
    float const* values = work.values + row;
    float* sums =
        work.sums + row +
        (std::int64_t{task.partial} * work.outputs + task.output) * work.effects * work.padded_rows;
    auto* path = work.depth <= kMaxSharedPathLevels
                     ? reinterpret_cast<PathEntry*>(SharedMemory<std::byte>() + kShapItemBytes)
                     : reinterpret_cast<PathEntry*>(stack + work.stack_levels *
                                                                Walker::kQuadsPerLevel * kShapRows);
    Walker{work, {values, sums, stack + ThreadIndex(), path + ThreadIndex(), task.output}}.Run(
        task.first_step, task.end_step);
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const tiles = work.padded_rows / kShapRows;
    for (;;) {
      if (ThreadIndex() == 0) *SharedMemory<std::uint32_t>() = AtomicAdd(work.next_item, 1U);
      SyncBlock();  // The item is written.
      std::uint32_t const item = *SharedMemory<std::uint32_t>();
      SyncBlock();  // And has been read.
      if (item / tiles >= static_cast<std::uint32_t>(work.task_count)) return;
      Serve(work.tasks[item / tiles], item % tiles * kShapRows + ThreadIndex());
    }
  }
};

template <int kPoints, int kOutputs>
void LaunchClass(ShapWork const& work, std::size_t scratch_bytes, ShapForm form) {
  std::int64_t const blocks = Min<std::int64_t>(
      ShapBlocks(), std::int64_t{work.task_count} * (work.padded_rows / kShapRows));
  if constexpr (kOutputs == 1) {
    if (form == ShapForm::kHeldPairs) {
      Launch(Explain<kPoints, 1, ShapMode::kHeldPairs>{work, scratch_bytes}, blocks,
             kShapItemBytes);
      return;
    }
  }
  if constexpr (kPoints >= kLeastUnheldPoints) {
    if (form == ShapForm::kPairs) {
      int const levels = work.depth <= kMaxSharedPathLevels ? work.depth : 0;
      Launch(Explain<kPoints, kOutputs, ShapMode::kPairs>{work, scratch_bytes}, blocks,
             kShapItemBytes + sizeof(PathEntry) * kShapRows * levels);
      return;
    }
  }
  if constexpr (kOutputs == 1) {
    std::size_t const bytes = kShapItemBytes + 2 * sizeof(float) * kShapRows * work.columns;
    if (work.sets == nullptr && work.columns <= kMaxTiledColumns &&
        kLeastTilesPerProcessor * bytes <= runtime::CurrentLimits().shared_bytes) {
      Launch(Explain<kPoints, 1, ShapMode::kTiled>{work, scratch_bytes}, blocks, bytes);
      return;
    }
  }
  Launch(Explain<kPoints, kOutputs, ShapMode::kWide>{work, scratch_bytes}, blocks, kShapItemBytes);
}

template <std::size_t kChoice = 0>
void LaunchScalar(ShapWork const& work, std::size_t scratch_bytes, ShapClass const& walks) {
  if constexpr (kChoice + 1 < std::size(kPointChoices)) {
    if (walks.points != kPointChoices[kChoice])
      return LaunchScalar<kChoice + 1>(work, scratch_bytes, walks);
  }
  LaunchClass<kPointChoices[kChoice], 1>(work, scratch_bytes, walks.form);
}

}  // namespace

int ShapBlocks() { return kMostShapBlocksPerProcessor * runtime::CurrentLimits().processors; }

int ResidentShapBlocks(ShapClass const& walks) {
  ShapMode const mode = walks.form == ShapForm::kHeldPairs ? ShapMode::kHeldPairs : ShapMode::kWide;
  return runtime::CurrentLimits().processors *
         BlocksThatFit(walks.points * (walks.vector ? kOutputsPerWalk : 1), mode);
}

std::size_t ShapScratchBytesPerBlock(ShapClass const& walks) {
  std::size_t const quads = DivideUp(walks.points, 4) * (1 + (walks.vector ? kOutputsPerWalk : 1));
  std::size_t const path =
      walks.form == ShapForm::kPairs && walks.depth > kMaxSharedPathLevels ? walks.depth : 0;
  return kShapRows * (sizeof(Words4) * quads * walks.stack_levels + sizeof(PathEntry) * path);
}

void AddShapSums(ShapWork const& work, ShapClass const& walks) {
  std::size_t const scratch_bytes = ShapScratchBytesPerBlock(walks);
  if (walks.vector)
    return LaunchClass<kVectorPoints, kOutputsPerWalk>(work, scratch_bytes, walks.form);
  LaunchScalar(work, scratch_bytes, walks);
}

}  // namespace sapwood
