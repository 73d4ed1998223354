#include "explain/sums.h"

#include <algorithm>

#include "runtime/context.h"

namespace sapwood {
namespace {

constexpr std::int64_t kUsualSumBytes = std::int64_t{384} << 20;
/// With hundreds of features a row has so many sums that the usual room holds only a few tiles.
constexpr std::int64_t kMostSumBytes = std::int64_t{2} << 30;
/// Of one chunk's results, where they go to the host.
constexpr std::int64_t kHostResultBytes = std::int64_t{192} << 20;
/// About a tenth of a second: how long a call may take to notice that it should stop.
constexpr std::int64_t kSplitsPerProcessor = 1 << 27;
/// Enough that the last items to finish leave little of the device idle.
constexpr std::int64_t kItemsPerBlock = 8;
/// A float sum is given no more splits than this, so that rounding does not build up.
constexpr std::int64_t kSplitsPerPartial = 1 << 17;
constexpr std::int64_t kMostPartialsForAccuracy = 64;
/// Many partials mean few rows, and so few threads for main effects, each of which reads every
/// partner.
constexpr int kMostUnfoldedPartials = 8;
constexpr std::int64_t kFloatBytes = sizeof(float);

std::int64_t AmpleSumBytes(ShapProgram const& program) {
  std::int64_t const to_fill_the_device =
      std::int64_t{sizeof(float)} * program.effects * kShapRows * ShapBlocks();
  if (to_fill_the_device <= kUsualSumBytes) return kUsualSumBytes;
  // By halves, since the room decides the order of the sums, and so their last bits.
  auto const available = static_cast<std::int64_t>(runtime::AvailableBytes());
  std::int64_t bytes = kMostSumBytes;
  while (bytes > kUsualSumBytes && 2 * bytes > available) bytes /= 2;
  return std::min(bytes, to_fill_the_device);
}

/// Deals each output's walks into at most `partials` runs of about equal size, the largest first.
std::vector<ShapTask> Deal(ShapClass const& walks, int partials, int outputs) {
  std::vector<ShapTask> tasks;
  for (auto first = walks.walks.begin(); first != walks.walks.end();) {
    auto const last = std::find_if(first, walks.walks.end(),
                                   [&](auto const& walk) { return walk.output != first->output; });
    std::int64_t total = 0;
    for (auto walk = first; walk != last; ++walk) total += walk->splits;
    std::int64_t before = 0;
    for (auto walk = first; walk != last; before += walk->splits, ++walk) {
      auto const partial = static_cast<int>((before + walk->splits / 2) * partials / total);
      if (walk == first || partial != tasks.back().partial) {
        tasks.push_back({walk->first_step, 0, partial, walk->output});
      }
      tasks.back().end_step = walk->end_step;
    }
    first = last;
  }
  std::size_t const runs = tasks.size();
  for (int output = kOutputsPerWalk; walks.vector && output < outputs; output += kOutputsPerWalk) {
    for (std::size_t i = 0; i < runs; ++i) {
      tasks.push_back(tasks[i]);
      tasks.back().output = output;
    }
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](ShapTask const& a, ShapTask const& b) {
    return a.end_step - a.first_step > b.end_step - b.first_step;
  });
  return tasks;
}

/// With room for few partials, the device takes the items in a few turns. This gives up some
/// partials to fill the last.
std::int64_t PartialsThatFillTurns(ShapProgram const& program, std::int64_t items_per_partial,
                                   std::int64_t least, std::int64_t most) {
  auto const busiest = std::max_element(
      program.classes.begin(), program.classes.end(),
      [](auto const& a, auto const& b) { return a.steps.size() < b.steps.size(); });
  if (busiest == program.classes.end()) return most;
  auto const time = [&](std::int64_t partials) {
    return static_cast<double>(
               DivideUp(partials * items_per_partial, ResidentShapBlocks(*busiest))) /
           static_cast<double>(partials);
  };
  std::int64_t best = most;
  for (std::int64_t partials = most; partials >= std::max(least, most / 2); --partials) {
    if (time(partials) < time(best)) best = partials;
  }
  return best;
}

}  // namespace

std::int64_t ChunkRowsFor(std::int64_t rows, std::int64_t limit, std::int64_t host_width,
                          std::int64_t splits) {
  std::int64_t const prompt =
      kSplitsPerProcessor * runtime::CurrentLimits().processors / (splits + 1);
  limit = std::min(limit, std::max<std::int64_t>(kShapRows, prompt));
  if (host_width > 0) limit = std::min(limit, kHostResultBytes / (kFloatBytes * host_width));
  if (rows <= limit || limit < kShapRows) return std::max<std::int64_t>(1, std::min(rows, limit));
  return RoundUp(DivideUp(rows, DivideUp(rows, limit / kShapRows * kShapRows)), kShapRows);
}

ShapSums::ShapSums(ShapProgram const& program, std::int64_t rows, std::int64_t host_width,
                   SumRoom room)
    : program_{program}, next_items_(program.classes.size()) {
  std::int64_t const sum_bytes = room == SumRoom::kAmple ? AmpleSumBytes(program) : kUsualSumBytes;
  int const outputs = program.outputs;
  std::int64_t most_walks = 1;
  for (ShapClass const& walks : program.classes) {
    auto const count = static_cast<std::int64_t>(walks.walks.size());
    most_walks = std::max(most_walks, walks.vector ? count : DivideUp(count, outputs));
  }
  std::int64_t const least_partials = std::min(
      {most_walks, kMostPartialsForAccuracy, 1 + program.splits / outputs / kSplitsPerPartial});
  std::int64_t const row_bytes = kFloatBytes * outputs * program.effects;
  chunk_rows_ =
      ChunkRowsFor(rows, sum_bytes / (row_bytes * least_partials), host_width, program.splits);
  std::int64_t const tiles = DivideUp(chunk_rows_, kShapRows);
  std::int64_t const wanted = DivideUp(kItemsPerBlock * ShapBlocks(), tiles * outputs);
  std::int64_t const affordable = sum_bytes / (row_bytes * tiles * kShapRows);
  partials_ =
      static_cast<int>(std::max(least_partials, std::min({wanted, affordable, most_walks})));
  if (affordable < wanted)
    partials_ = static_cast<int>(
        PartialsThatFillTurns(program, tiles * outputs, least_partials, partials_));

  std::size_t scratch_bytes = 1;
  for (ShapClass const& walks : program.classes) {
    tasks_.emplace_back(Deal(walks, partials_, outputs));
    std::size_t const blocks = std::min<std::size_t>(ShapBlocks(), tasks_.back().size() * tiles);
    scratch_bytes = std::max(scratch_bytes, blocks * ShapScratchBytesPerBlock(walks));
  }
  scratch_.Reserve(scratch_bytes);
  values_.Reserve(tiles * kShapRows * program.columns);
  sums_.Reserve(tiles * kShapRows * partials_ * outputs * program.effects);
}

ShapTotals ShapSums::Add(Chunk chunk) const {
  ShapProgram const& program = program_;
  chunk.columns = program.columns;  // The forest may have gained some since.
  auto const padded_rows = static_cast<std::int32_t>(RoundUp(chunk.rows, kShapRows));
  TransposeChunk(chunk, padded_rows, values_.data());
  runtime::Fill(sums_.data(), 0,
                kFloatBytes * padded_rows * partials_ * program.outputs * program.effects);
  next_items_.Zero();
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    ShapClass const& walks = program.classes[i];
    AddShapSums({walks.steps.data(), walks.records.data(), program.sets.data(),
                 program.leaf_vectors.data(), program.pair_effects.data(), tasks_[i].data(),
                 values_.data(), sums_.data(), next_items_.data() + i, scratch_.data(),
                 program.effects, padded_rows, static_cast<int>(tasks_[i].size()), program.columns,
                 program.outputs, walks.stack_levels, walks.depth},
                walks);
  }
  ShapTotals totals{sums_.data(),    program.pair_effects.data(),
                    program.effects, static_cast<std::int32_t>(chunk.rows),
                    padded_rows,     partials_,
                    program.columns, program.outputs};
  if (program.pairs && partials_ > kMostUnfoldedPartials) FoldPartials(&totals, sums_.data());
  return totals;
}

}  // namespace sapwood
