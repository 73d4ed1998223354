#include "data/ellpack_page.cuh"
#include "plugin/internals/bridge.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

BinPage DescribeEllpack(xgboost::Context const* /*ctx*/, xgboost::EllpackPage const& page) {
  xgboost::EllpackPageImpl const& impl = *page.Impl();
  if (!impl.d_gidx_buffer.empty()) throw Unsupported{"a page is split between host and device"};
  return {static_cast<std::int64_t>(impl.n_rows),
          BitPackedBins{impl.gidx_buffer.data() + xgboost::common::detail::kPadding,
                        static_cast<std::int64_t>(impl.info.row_stride),
                        static_cast<int>(xgboost::common::detail::SymbolBits(impl.NumSymbols())),
                        static_cast<std::uint32_t>(impl.NullValue())}};
}

}  // namespace sapwood::plugin
