// `sapwood.TreeExplainer`'s way to include/sapwood/explainer.h. This interface is private:
// python/sapwood/_explainer/on_gpu.py is its one caller, and mirrors these structs.
#pragma once

#include <cstdint>

#include "sapwood/model.h"

extern "C" {

enum class SapwoodStatus : std::uint8_t { kDone, kInvalid, kUnsupported, kFailed };

struct SapwoodExplainer;

struct SapwoodArray {
  void const* data;
  std::int64_t stride;
  sapwood::DType type;
};

enum class SapwoodLayout : std::uint8_t { kDense, kColumns, kSparse };

/// With as many columns as the model has features.
struct SapwoodRows {
  /// The matrix; or each column; or row offsets, columns and values.
  SapwoodArray const* arrays;
  std::int64_t count;
  std::int64_t column_stride;
  SapwoodLayout layout;
  sapwood::Memory memory;
  float missing;
};

struct SapwoodTree {
  sapwood::TreeNode const* nodes;
  std::uint32_t const* sets;
  float const* leaf_vectors;
  std::int64_t node_count;
  std::int64_t set_words;
  std::int64_t leaf_values;
  std::int32_t output;
  float weight;
};

enum class SapwoodKind : std::uint8_t { kTreeSums, kValues, kInteractions, kPairs };

struct SapwoodTask {
  float* out;
  float const* labels;
  sapwood::FeaturePair const* pairs;
  std::int64_t pair_count;
  SapwoodKind kind;
};

/// Takes the number of rows done, and returns whether to go on.
using SapwoodReport = bool (*)(std::int64_t);

/// Why this thread's last call failed.
char const* SapwoodExplainerError();

/// Copies the trees. The ordinal wraps around, as XGBoost's does.
SapwoodStatus SapwoodExplainerOpen(SapwoodTree const* trees, int tree_count, std::int64_t features,
                                   int outputs, int ordinal, SapwoodExplainer** out,
                                   char const** backend);
void SapwoodExplainerClose(SapwoodExplainer* self);

SapwoodStatus SapwoodExplainerSetBackground(SapwoodExplainer* self, SapwoodRows const* rows,
                                            sapwood::OutputScale scale, float const* intercepts);
SapwoodStatus SapwoodExplainerExpectedSums(SapwoodExplainer* self, float* out);
SapwoodStatus SapwoodExplainerRun(SapwoodExplainer* self, SapwoodRows const* rows,
                                  SapwoodTask const* task, SapwoodReport report);
/// The results are valid until this thread's next call.
SapwoodStatus SapwoodExplainerStrengths(SapwoodExplainer* self, SapwoodRows const* rows,
                                        SapwoodReport report, sapwood::FeaturePair const** pairs,
                                        double const** means, std::int64_t* count);

}  // extern "C"
