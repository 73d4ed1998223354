// XGBoost's inputs to prediction, described for the engine.
#pragma once

#include <cstdint>
#include <functional>

#include "data/proxy_dmatrix.h"
#include "dispatch/backends.h"
#include "plugin/internals/version.h"
#include "sapwood/table.h"
#include "xgboost/data.h"

namespace sapwood::plugin {

using dispatch::Device;

/// Calls `use` on each page of a matrix, with the number of its first row.
void ForEachTable(xgboost::Context const* ctx, Device const& device, xgboost::DMatrix* matrix,
                  xgboost::gbm::GBTreeModel const& model,
                  std::function<void(Table const&, std::int64_t)> const& use);

/// One batch of a matrix that is being made, in the category codes that it will keep.
Table DescribeBatch(xgboost::Context const* ctx, Device const& device,
                    xgboost::data::DMatrixProxy const& proxy, float missing);

/// The array or frame behind an in-place prediction.
Table DescribeProxy(xgboost::Context const* ctx, Device const& device,
                    xgboost::DMatrix const& matrix, xgboost::gbm::GBTreeModel const& model,
                    float missing);

}  // namespace sapwood::plugin
