// Prediction and explanation.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sapwood/explainer.h"
#include "sapwood/span.h"
#include "sapwood/table.h"

namespace sapwood {

struct TreeNode {
  std::int32_t left{-1};  ///< Negative in a leaf.
  std::int32_t right{-1};
  std::uint32_t feature{0};
  float value{0};  ///< A threshold (smaller values go left), or a scalar leaf's value.
  float cover{0};
  /// Where a categorical split's words, or a vector leaf's values, start in its tree's array.
  std::uint32_t offset{0};
  std::uint32_t category_words{0};
  bool categorical{false};
  bool default_left{false};
};

struct Tree {
  std::vector<TreeNode> nodes;  ///< The root first.
  /// Sets of the categories that go right. Category 0 is the highest bit of a set's first word.
  std::vector<std::uint32_t> categories;
  std::vector<float> leaf_vectors;  ///< Empty unless each leaf has a value for every output.
  std::int32_t output{0};           ///< The output that scalar leaves add to.
};

struct TreeRange {
  std::int32_t begin{0};
  std::int32_t end{0};
  Span<float const> weights;  ///< Indexed by tree from 0; empty means 1.
};

/// What margins are before any tree.
struct BaseScore {
  float value{0};
  float const* by_output{nullptr};  ///< If not null, these instead. They are in device memory.
};

/// From margins to predictions.
enum class Link : std::uint8_t { kIdentity, kSigmoid, kExp, kSoftmax };

/// Rows x outputs, row-major.
struct Margins {
  float* data{nullptr};
  Memory memory{Memory::kHost};
  std::optional<BaseScore> start{std::nullopt};  ///< If set, they start from it and are not read.
  Link link{Link::kIdentity};                    ///< Applied after the last tree.
  /// For device memory. The call may return with kernels still on this thread's queue, because the
  /// caller will wait for them, and until then nothing can extend or destroy the model.
  bool caller_waits{false};
};

/// What each row's margin starts from, in host memory: one value per output, or per row and output.
using Intercepts = Span<float const>;

/// Returns host memory for the result, best left untouched. Called once the device is at work.
using AllocateOutput = std::function<float*()>;

/// A forest that only ever grows. Calls may be concurrent.
class Model {
 public:
  virtual ~Model() = default;

  /// Takes the trees that it lacks of the first `trees`. `read` may be called from several threads.
  virtual void Extend(std::int32_t trees, std::function<Tree(std::int32_t)> const& read,
                      int threads) = 0;

  /// Adds the trees' values to `margins`, in tree order. If it throws `Unsupported` they are as
  /// they were.
  virtual void Predict(Table const& table, TreeRange range, Margins margins, int threads) = 0;
  /// Rows x trees: the node at which each row ends.
  virtual void PredictLeaves(Table const& table, TreeRange range, AllocateOutput const& allocate,
                             int threads) = 0;
  /// Rows x outputs x (features + 1), the expected value last.
  virtual void ShapValues(Table const& table, TreeRange range, Intercepts intercepts,
                          AllocateOutput const& allocate, int threads) = 0;
  /// Rows x outputs x (features + 1) x (features + 1).
  virtual void ShapInteractions(Table const& table, TreeRange range, Intercepts intercepts,
                                AllocateOutput const& allocate, int threads) = 0;

  /// While it is in use the model must not grow, and the model and the range's weights must live.
  [[nodiscard]] virtual std::unique_ptr<Explainer> MakeExplainer(TreeRange range, int threads) = 0;
};

}  // namespace sapwood
