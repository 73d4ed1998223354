// What only nvcc can read of XGBoost's: Ellpack pages and device arrays.
#pragma once

#include <memory>

#include "sapwood/bins.h"
#include "sapwood/error.h"
#include "sapwood/table.h"

namespace xgboost {
class CatContainer;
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

#if defined(XGBOOST_USE_CUDA)

BinPage DescribeEllpack(xgboost::EllpackPage const& page);
DeviceInput DescribeDeviceInput(xgboost::data::DMatrixProxy const& proxy);

#else

inline BinPage DescribeEllpack(xgboost::EllpackPage const& /*page*/) {
  throw Unsupported{"a CPU host has no Ellpack pages"};
}
inline DeviceInput DescribeDeviceInput(xgboost::data::DMatrixProxy const& /*proxy*/) {
  throw Unsupported{"a CPU host has no device arrays"};
}

#endif

}  // namespace sapwood::plugin
