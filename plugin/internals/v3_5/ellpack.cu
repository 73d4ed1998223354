#include <cstddef>
#include <variant>

#include "data/ellpack_page.cuh"
#include "plugin/internals/bridge.h"
#include "plugin/internals/private_member.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

using xgboost::EllpackDeviceAccessor;
using xgboost::EllpackField;
SAPWOOD_EXPOSE(RowFields, EllpackDeviceAccessor, EllpackField const*, fields_);
SAPWOOD_EXPOSE(RowBits, EllpackDeviceAccessor, std::uint32_t, row_bits_);

static_assert(sizeof(EllpackField) == sizeof(BitField) &&
              offsetof(EllpackField, mask) == offsetof(BitField, mask) &&
              offsetof(EllpackField, offset) == offsetof(BitField, first_bit));

BinPage DescribeEllpack(xgboost::Context const* ctx, xgboost::EllpackPage const& page) {
  xgboost::EllpackPageImpl const& impl = *page.Impl();
  if (!impl.d_gidx_buffer.empty()) throw Unsupported{"a page is split between host and device"};
  auto const rows = std::get<EllpackDeviceAccessor>(impl.GetDeviceEllpack(ctx));
  return {static_cast<std::int64_t>(impl.n_rows),
          BitFieldBins{reinterpret_cast<std::uint32_t const*>(impl.gidx_buffer.data()),
                       reinterpret_cast<BitField const*>(rows.*MemberOf(RowFields{})),
                       static_cast<std::int64_t>(impl.info.row_stride), rows.*MemberOf(RowBits{}),
                       !impl.IsDense()}};
}

}  // namespace sapwood::plugin
