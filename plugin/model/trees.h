// Trees, from XGBoost's form to the engine's and back.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "plugin/internals/version.h"
#include "sapwood/model.h"
#include "sapwood/trainer.h"
#include "xgboost/context.h"
#include "xgboost/tree_model.h"

namespace sapwood::plugin {

/// The trees of a range of rounds, with XGBoost's checks on it, and one on its start.
std::pair<int, int> TreesOf(xgboost::gbm::GBTreeModel const& model, int begin, int end);

/// An `end` of 0 means all trees.
int TreeEnd(xgboost::gbm::GBTreeModel const& model, int end);

/// Gives a tree by its number, on any thread.
std::function<Tree(int)> ReaderOf(xgboost::gbm::GBTreeModel const& model);

/// `out` is a fresh tree, and `cpu` a context on the CPU.
void WriteTree(GrownTree const& grown, float learning_rate, xgboost::Context const* cpu,
               xgboost::RegTree* out);

/// Its steps for vector leaves, which each version's folder defines.
void SplitVectorLeaf(GrownTree const& grown, int id, float learning_rate,
                     xgboost::Context const* cpu, xgboost::RegTree* out);
void SetVectorLeaves(std::vector<int> const& leaves, Span<float const> values,
                     xgboost::RegTree* out);

template <typename T>
xgboost::common::Span<T const> ToSpan(Span<T const> span) {
  return {span.data(), span.size()};
}

}  // namespace sapwood::plugin
