#pragma once

#include <optional>
#include <vector>

#include "dispatch/backends.h"
#include "plugin/internals/version.h"
#include "sapwood/model.h"
#include "xgboost/host_device_vector.h"

namespace sapwood::plugin {

using dispatch::Device;

/// XGBoost's predictions, for writing, on the side where XGBoost will next want them.
inline Margins ToMargins(xgboost::Context const* ctx, Device const& device,
                         xgboost::HostDeviceVector<float>* predictions) {
  if (!device.shares_cuda) return {predictions->HostPointer(), Memory::kHost};
  predictions->SetDevice(ctx->Device());
  return {predictions->DevicePointer(), Memory::kDevice};
}

/// Nothing if there are several, in memory that the device cannot read.
inline std::optional<BaseScore> BaseScoreOn(xgboost::Context const* ctx, Device const& device,
                                            xgboost::gbm::GBTreeModel const& model) {
  auto const scores = ShapeOf(model).BaseScore(xgboost::DeviceOrd::CPU());
  if (scores.Size() == 1) return BaseScore{scores(0)};
  if (!device.shares_cuda || scores.Size() != ShapeOf(model).OutputLength()) return {};
  return BaseScore{0, ShapeOf(model).BaseScore(ctx).Values().data()};
}

/// One margin for each output.
inline std::vector<float> BaseScores(xgboost::gbm::GBTreeModel const& model) {
  auto const scores = ShapeOf(model).BaseScore(xgboost::DeviceOrd::CPU());
  std::vector<float> all(ShapeOf(model).OutputLength());
  for (std::size_t k = 0; k < all.size(); ++k) all[k] = scores(scores.Size() == 1 ? 0 : k);
  return all;
}

/// The matrix's own first margins, for each row and output. Empty if it has none.
inline xgboost::HostDeviceVector<float> const& BaseMargins(xgboost::MetaInfo const& info,
                                                           xgboost::gbm::GBTreeModel const& model) {
  auto const& margins = info.base_margin_;
  std::size_t const outputs = ShapeOf(model).OutputLength();
  CHECK(margins.Empty() || (margins.Shape(0) == info.num_row_ && margins.Shape(1) == outputs))
      << "Invalid shape of base_margin. Expected: (" << info.num_row_ << ", " << outputs << ")";
  return *margins.Data();
}

/// Fills `out`, which has its size, with what margins are before any tree.
inline void WriteFirstMargins(xgboost::MetaInfo const& info, xgboost::gbm::GBTreeModel const& model,
                              xgboost::HostDeviceVector<float>* out) {
  if (!info.base_margin_.Empty()) return out->Copy(BaseMargins(info, model));
  std::vector<float> const scores = BaseScores(model);
  std::vector<float>& margins = out->HostVector();
  for (std::size_t i = 0; i < margins.size(); ++i) margins[i] = scores[i % scores.size()];
}

}  // namespace sapwood::plugin
