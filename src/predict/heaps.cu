#include "predict/heaps.h"
#include "primitives/category_set.h"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A thread owns a row, and adds its leaf in each tree to its margins. The block brings the heaps
/// through shared memory, `groups_per_load` groups at a time.
template <bool kCategorical, bool kTails>
struct HeapWalk {
  static constexpr int kThreads = kMaxBlockThreads;
  HeapView h;
  Chunk chunk;
  float* margins;

  /// Codes a few columns at once, so that their searches overlap.
  SAPWOOD_DEVICE void Encode(std::int64_t row, std::uint16_t* codes) const {
    constexpr int kAtOnce = 4;
    for (int first = 0; first < h.column_count; first += kAtOnce) {
      HeapColumn columns[kAtOnce];
      float x[kAtOnce];
      std::uint32_t ranks[kAtOnce] = {};
      std::uint32_t most = 0;
      SAPWOOD_UNROLL
      for (int k = 0; k < kAtOnce; ++k) {
        int const column = Min(first + k, h.column_count - 1);
        columns[k] = h.columns[column];
        x[k] = chunk.At(row, column);
        most |= columns[k].thresholds;
      }
      std::uint32_t step = 1;
      while (2 * step <= most) step *= 2;
      for (; step > 0; step /= 2) {
        SAPWOOD_UNROLL
        for (int k = 0; k < kAtOnce; ++k) {
          std::uint32_t const rank = ranks[k] + step;
          if (rank > columns[k].thresholds) continue;
          if (h.thresholds[columns[k].first_threshold + rank - 1] <= x[k]) ranks[k] = rank;
        }
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k >= h.column_count) break;
        std::uint32_t low = IsNaN(x[k]) ? 0 : ranks[k] + 1;
        std::uint32_t high = IsNaN(x[k]) ? 0xffff : ranks[k] + 1;
        if (kCategorical && columns[k].categories != 0) {
          low = high = Min(CategoryOf(x[k]), columns[k].categories) + (IsNaN(x[k]) ? 1 : 0);
        }
        codes[2 * (first + k) * BlockSize()] = static_cast<std::uint16_t>(low);
        codes[(2 * (first + k) + 1) * BlockSize()] = static_cast<std::uint16_t>(high);
      }
    }
  }

  // Places in shared memory are byte offsets, so that each is one multiply-add.
  template <typename T>
  SAPWOOD_DEVICE static T At(std::uint32_t offset) {
    return *reinterpret_cast<T const*>(SharedMemory<std::byte>() + offset);
  }

  [[nodiscard]] SAPWOOD_DEVICE bool GoesRight(std::uint32_t word, std::uint32_t codes,
                                              std::uint32_t first_set) const {
    std::uint32_t const plane_bytes = sizeof(std::uint16_t) * h.block_rows;
    std::uint32_t const code = At<std::uint16_t>(word % kHeapCategorical * plane_bytes + codes);
    if (kCategorical && (word & kHeapCategorical) != 0) {
      return HasCategory(h.sets + first_set + (word >> 16), code);
    }
    return code * 0x10000 + 0xffff >= word;
  }

  /// Steps through tails until all exits are leaves. A finished tree reads tail 0, so that no load
  /// waits for a branch.
  SAPWOOD_DEVICE void FollowTails(std::uint32_t codes, std::uint32_t const* first_sets,
                                  std::uint32_t* exits) const {
    static_assert(kHeapsPerGroup == 4);
    while (Max(Max(exits[0], exits[1]), Max(exits[2], exits[3])) > kNoLink) {
      Tail tails[kHeapsPerGroup];
      SAPWOOD_UNROLL
      for (int k = 0; k < kHeapsPerGroup; ++k) {
        tails[k] = h.tails[Max(exits[k], kNoLink) - kNoLink];
      }
      SAPWOOD_UNROLL
      for (int k = 0; k < kHeapsPerGroup; ++k) {
        auto const& [splits, ways] = tails[k];
        bool const first = GoesRight(splits.at[1], codes, first_sets[k]);
        bool const second = GoesRight(first ? splits.at[3] : splits.at[2], codes, first_sets[k]);
        std::uint32_t const left = first ? ways.at[2] : ways.at[0];
        std::uint32_t const right = first ? ways.at[3] : ways.at[1];
        exits[k] = exits[k] <= kNoLink ? exits[k] : (second ? right : left);
      }
    }
  }

  [[nodiscard]] SAPWOOD_DEVICE float AddGroup(float sum, std::uint32_t group,
                                              std::uint32_t codes) const {
    constexpr std::uint32_t kWord = sizeof(std::uint32_t);
    std::uint32_t first_sets[kHeapsPerGroup] = {};
    std::uint32_t to_left[kHeapsPerGroup];
    std::uint32_t at[kHeapsPerGroup];
    SAPWOOD_UNROLL
    for (int k = 0; k < kHeapsPerGroup; ++k) {
      std::uint32_t const heap = group + k * (2 * kWord << h.depth);
      if (kCategorical) first_sets[k] = At<std::uint32_t>(heap);
      to_left[k] = -heap;
      at[k] = heap + kWord;
    }
    for (int level = 0; level < h.depth; ++level) {
      SAPWOOD_UNROLL
      for (int k = 0; k < kHeapsPerGroup; ++k) {
        bool const right = GoesRight(At<std::uint32_t>(at[k]), codes, first_sets[k]);
        at[k] = 2 * at[k] + to_left[k];
        if (right) at[k] += kWord;
      }
    }
    std::uint32_t exits[kHeapsPerGroup];
    SAPWOOD_UNROLL
    for (int k = 0; k < kHeapsPerGroup; ++k) exits[k] = At<std::uint32_t>(at[k]);
    if constexpr (kTails) FollowTails(codes, first_sets, exits);
    SAPWOOD_UNROLL
    for (std::uint32_t const leaf : exits) sum += BitCast<float>(leaf);
    return sum;
  }

  SAPWOOD_DEVICE void operator()() const {
    // Two runs of 32 threads interleave, so that each thread of a run has a bank to itself.
    int const place = (ThreadIndex() & ~63) | (ThreadIndex() & 31) << 1 | (ThreadIndex() >> 5 & 1);
    std::uint32_t const group_bytes = sizeof(std::uint32_t) * h.GroupWords();
    std::uint32_t const codes = h.groups_per_load * group_bytes + sizeof(std::uint16_t) * place;
    bool const real = GridThread() < chunk.rows;
    Encode(real ? GridThread() : chunk.rows - 1,
           reinterpret_cast<std::uint16_t*>(SharedMemory<std::byte>() + codes));
    float* own = margins + (real ? GridThread() : 0) * h.outputs;
    int output = h.group_outputs[0];
    float sum = real ? own[output] : 0;
    for (int first = 0; first < h.groups; first += h.groups_per_load) {
      int const groups = Min(h.groups_per_load, h.groups - first);
      auto const* source =
          reinterpret_cast<Words4 const*>(h.heaps + std::int64_t{first} * h.GroupWords());
      SyncBlock();  // The last load has been read.
      for (int i = ThreadIndex(); i < groups * h.GroupWords() / 4; i += BlockSize()) {
        SharedMemory<Words4>()[i] = source[i];
      }
      SyncBlock();  // This one is loaded.
      for (int group = 0; group < groups; ++group) {
        if (h.outputs > 1 && real && h.group_outputs[first + group] != output) {
          own[output] = sum;
          output = h.group_outputs[first + group];
          sum = own[output];
        }
        sum = AddGroup(sum, group * group_bytes, codes);
      }
    }
    if (real) own[output] = sum;
  }
};

template <bool kCategorical, bool kTails>
void LaunchHeaps(HeapView const& heaps, Chunk const& chunk, float* margins) {
  // Few rows go in smaller blocks, so that every processor has some.
  HeapView shaped = heaps;
  auto const even =
      RoundUp(DivideUp(chunk.rows, runtime::CurrentLimits().processors), kMaxWaveSize);
  shaped.block_rows = static_cast<int>(Min<std::int64_t>(heaps.block_rows, even));
  Launch(HeapWalk<kCategorical, kTails>{shaped, chunk, margins},
         DivideUp(chunk.rows, shaped.block_rows), shaped.SharedBytes(), shaped.block_rows);
}

}  // namespace

void WalkHeaps(HeapView const& heaps, Chunk const& chunk, float* margins) {
  bool const tails = heaps.tails != nullptr;
  if (heaps.sets != nullptr) {
    (tails ? LaunchHeaps<true, true> : LaunchHeaps<true, false>)(heaps, chunk, margins);
  } else {
    (tails ? LaunchHeaps<false, true> : LaunchHeaps<false, false>)(heaps, chunk, margins);
  }
}

}  // namespace sapwood
