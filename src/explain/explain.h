// Explanations in XGBoost's layouts.
#pragma once

#include "explain/program.h"
#include "forest/forest.h"
#include "sapwood/model.h"
#include "table/feed.h"

namespace sapwood {

struct Explanation {
  ShapProgram const& program;
  Forest const& forest;
  ColumnMap map;
  Intercepts intercepts;
  AllocateOutput const& allocate;
};

/// Runs a program over all of a feed's rows.
void ExplainRows(Explanation const& explanation, std::int64_t rows, RowFeed* feed);

}  // namespace sapwood
