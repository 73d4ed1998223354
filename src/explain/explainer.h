#pragma once

#include <memory>

#include "forest/forest.h"
#include "sapwood/explainer.h"
#include "sapwood/model.h"
#include "table/chunk.h"

namespace sapwood {

/// What an explainer borrows from its model.
struct ExplainedModel {
  Model* predictor;
  Forest const& forest;
  ColumnMap map;
  TreeRange range;
  int device;
  int threads;
};

std::unique_ptr<Explainer> MakeDeviceExplainer(ExplainedModel const& model);

}  // namespace sapwood
