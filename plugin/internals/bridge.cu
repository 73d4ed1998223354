#include <any>
#include <vector>

#include "data/cat_container.h"
#include "data/device_adapter.cuh"
#include "data/ellpack_page.cuh"
#include "data/ellpack_page.h"
#include "data/proxy_dmatrix.h"
#include "plugin/internals/arrays.h"
#include "plugin/internals/bridge.h"
#include "plugin/internals/private_member.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

SAPWOOD_EXPOSE(CupyArray, xgboost::data::CupyAdapter, xgboost::ArrayInterface<2>, array_interface_);

BinPage DescribeEllpack(xgboost::EllpackPage const& page) {
  xgboost::EllpackPageImpl const& impl = *page.Impl();
  if (!impl.d_gidx_buffer.empty()) throw Unsupported{"a page is split between host and device"};
  return {static_cast<std::int64_t>(impl.n_rows),
          BitPackedBins{impl.gidx_buffer.data() + xgboost::common::detail::kPadding,
                        static_cast<std::int64_t>(impl.info.row_stride),
                        static_cast<int>(xgboost::common::detail::SymbolBits(impl.NumSymbols())),
                        static_cast<std::uint32_t>(impl.NullValue())}};
}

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
