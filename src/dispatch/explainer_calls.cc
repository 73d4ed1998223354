#include "dispatch/explainer_calls.h"

#include <omp.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "dispatch/backends.h"
#include "sapwood/error.h"

static_assert(sizeof(sapwood::TreeNode) == 32, "python/sapwood/_models/forest.py mirrors it");

struct SapwoodExplainer {
  std::int64_t features{0};
  std::size_t outputs{0};
  std::vector<float> weights;
  std::unique_ptr<sapwood::Model> model;
  std::unique_ptr<sapwood::Explainer> explainer;
};

namespace sapwood::dispatch {
namespace {

/// The host only prepares trees and copies rows, which more threads do not speed up.
constexpr int kMostThreads = 16;

thread_local std::string last_error;

template <typename Work>
SapwoodStatus Guarded(Work work) {
  auto const fail = [](std::exception const& error, SapwoodStatus status) {
    last_error = error.what();
    return status;
  };
  try {
    work();
    return SapwoodStatus::kDone;
  } catch (InvalidInput const& error) {
    return fail(error, SapwoodStatus::kInvalid);
  } catch (Unsupported const& error) {
    return fail(error, SapwoodStatus::kUnsupported);
  } catch (std::exception const& error) {
    return fail(error, SapwoodStatus::kFailed);
  }
}

Tree ToTree(SapwoodTree const& from) {
  return {{from.nodes, from.nodes + from.node_count},
          {from.sets, from.sets + from.set_words},
          {from.leaf_vectors, from.leaf_vectors + from.leaf_values},
          from.output};
}

Table ToTable(SapwoodRows const& rows, std::int64_t features) {
  auto const array = [&](std::int64_t i) {
    return Array{rows.arrays[i].data, rows.arrays[i].type, rows.arrays[i].stride};
  };
  Table table;
  table.memory = rows.memory;
  table.rows = rows.count;
  table.columns = features;
  table.missing = rows.missing;
  if (rows.layout == SapwoodLayout::kDense) {
    table.layout = DenseRows{array(0), rows.column_stride};
  } else if (rows.layout == SapwoodLayout::kSparse) {
    table.layout = SparseRows{array(0), array(1), array(2)};
  } else {
    auto& columns = table.layout.emplace<ColumnRows>().columns;
    for (std::int64_t i = 0; i < features; ++i) columns.push_back(array(i));
  }
  return table;
}

Progress ToProgress(SapwoodReport report) {
  return [report](std::int64_t rows) {
    if (!report(rows)) throw std::runtime_error{"The call was interrupted."};
  };
}

}  // namespace
}  // namespace sapwood::dispatch

using sapwood::dispatch::Guarded;
using sapwood::dispatch::ToProgress;
using sapwood::dispatch::ToTable;

char const* SapwoodExplainerError() { return sapwood::dispatch::last_error.c_str(); }

SapwoodStatus SapwoodExplainerOpen(SapwoodTree const* trees, int tree_count, std::int64_t features,
                                   int outputs, int ordinal, SapwoodExplainer** out,
                                   char const** backend) {
  return Guarded([&] {
    auto self = std::make_unique<SapwoodExplainer>();
    self->features = features;
    self->outputs = outputs;
    sapwood::dispatch::Device const device = sapwood::dispatch::OpenDevice({ordinal});
    *backend = device.backend;
    self->model = device.engine->MakeModel(device.ordinal, features, outputs);
    int const threads = std::min(omp_get_max_threads(), sapwood::dispatch::kMostThreads);
    self->model->Extend(
        tree_count, [&](int i) { return sapwood::dispatch::ToTree(trees[i]); }, threads);
    for (int i = 0; i < tree_count; ++i) self->weights.push_back(trees[i].weight);
    if (std::count(self->weights.begin(), self->weights.end(), 1.0F) == tree_count)
      self->weights.clear();
    self->explainer = self->model->MakeExplainer({0, tree_count, self->weights}, threads);
    *out = self.release();
  });
}

void SapwoodExplainerClose(SapwoodExplainer* self) { delete self; }

SapwoodStatus SapwoodExplainerSetBackground(SapwoodExplainer* self, SapwoodRows const* rows,
                                            sapwood::OutputScale scale, float const* intercepts) {
  return Guarded([&] {
    self->explainer->SetBackground(ToTable(*rows, self->features), scale,
                                   {intercepts, self->outputs});
  });
}

SapwoodStatus SapwoodExplainerExpectedSums(SapwoodExplainer* self, float* out) {
  return Guarded([&] { std::copy_n(self->explainer->ExpectedSums().begin(), self->outputs, out); });
}

SapwoodStatus SapwoodExplainerRun(SapwoodExplainer* self, SapwoodRows const* rows,
                                  SapwoodTask const* task, SapwoodReport report) {
  return Guarded([&] {
    sapwood::Table const table = ToTable(*rows, self->features);
    sapwood::Explainer& explainer = *self->explainer;
    switch (task->kind) {
      case SapwoodKind::kTreeSums:
        return explainer.TreeSums(table, task->out);
      case SapwoodKind::kValues:
        return explainer.Values(table, task->labels, task->out, ToProgress(report));
      case SapwoodKind::kInteractions:
        return explainer.Interactions(table, task->out, ToProgress(report));
      case SapwoodKind::kPairs:
        return explainer.Pairs(table, {task->pairs, static_cast<std::size_t>(task->pair_count)},
                               task->out, ToProgress(report));
    }
  });
}

SapwoodStatus SapwoodExplainerStrengths(SapwoodExplainer* self, SapwoodRows const* rows,
                                        SapwoodReport report, sapwood::FeaturePair const** pairs,
                                        double const** means, std::int64_t* count) {
  return Guarded([&] {
    thread_local sapwood::PairStrengths found;
    found = self->explainer->Strengths(ToTable(*rows, self->features), ToProgress(report));
    *pairs = found.pairs.data();
    *means = found.means.data();
    *count = static_cast<std::int64_t>(found.pairs.size());
  });
}
