// XGBoost's inputs to prediction, described for the engine.
#pragma once

#include <cstdint>
#include <functional>

#include "backends.h"
#include "gbm/gbtree_model.h"
#include "sapwood/table.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

/// Calls `use` on each page of a matrix, with the number of its first row.
void ForEachTable(xgboost::Context const* ctx, Device const& device, xgboost::DMatrix* matrix,
                  xgboost::gbm::GBTreeModel const& model,
                  std::function<void(Table const&, std::int64_t)> const& use);

/// The array or frame behind an in-place prediction.
Table DescribeProxy(xgboost::Context const* ctx, Device const& device,
                    xgboost::DMatrix const& proxy, xgboost::gbm::GBTreeModel const& model,
                    float missing);

}  // namespace sapwood::plugin
