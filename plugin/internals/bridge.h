// What only nvcc can read of XGBoost's: Ellpack pages and device arrays. They have no public
// interface, and the other way to read them is through the host.
#pragma once

#include <memory>

#include "sapwood/bins.h"
#include "sapwood/table.h"

namespace xgboost {
class CatContainer;
struct Context;
class EllpackPage;
namespace data {
class DMatrixProxy;
}
}  // namespace xgboost

namespace sapwood::plugin {

struct DeviceInput {
  decltype(Table::layout) layout;
  std::shared_ptr<xgboost::CatContainer const> categories;  ///< Null if there are none.
};

BinPage DescribeEllpack(xgboost::Context const* ctx, xgboost::EllpackPage const& page);
DeviceInput DescribeDeviceInput(xgboost::data::DMatrixProxy const& proxy);

}  // namespace sapwood::plugin
