#include <any>
#include <vector>

#include "data/cat_container.h"
#include "data/device_adapter.cuh"
#include "data/proxy_dmatrix.h"
#include "plugin/internals/arrays.h"
#include "plugin/internals/bridge.h"
#include "plugin/internals/private_member.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

SAPWOOD_EXPOSE(CupyArray, xgboost::data::CupyAdapter, xgboost::ArrayInterface<2>, array_interface_);

DeviceInput DescribeDeviceInput(xgboost::data::DMatrixProxy const& proxy) {
  std::any const adapter = proxy.Adapter();
  if (auto const* cupy = std::any_cast<std::shared_ptr<xgboost::data::CupyAdapter>>(&adapter)) {
    return {ToDenseRows((**cupy).*MemberOf(CupyArray{})), nullptr};
  }
  auto const* frame = std::any_cast<std::shared_ptr<xgboost::data::CudfAdapter>>(&adapter);
  if (frame == nullptr) throw Unsupported{"the input is of a kind that is not known"};
  auto const on_device = (*frame)->Columns();
  std::vector<xgboost::ArrayInterface<1>> columns(on_device.size());
  dh::safe_cuda(cudaMemcpyAsync(columns.data(), on_device.data(), on_device.size_bytes(),
                                cudaMemcpyDeviceToHost, cudaStreamPerThread));
  dh::safe_cuda(cudaStreamSynchronize(cudaStreamPerThread));
  DeviceInput input{ToColumnRows(columns), nullptr};
  if ((*frame)->HasCategorical()) {
    input.categories =
        std::make_shared<xgboost::CatContainer>(proxy.Ctx(), (*frame)->Cats(), false);
  }
  return input;
}

}  // namespace sapwood::plugin
