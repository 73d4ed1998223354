#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "data/gradient_index.h"
#include "data/quantile_dmatrix.h"
#include "dispatch/backends.h"
#include "sapwood/bins.h"

namespace sapwood::plugin {

using dispatch::Device;

/// A `QuantileDMatrix` that the engine binned, and holds. XGBoost's own pages are made from those
/// bins, with the same cuts, if its code ever asks for them.
class DeviceMatrix : public xgboost::data::QuantileDMatrix {
 public:
  DeviceMatrix(xgboost::Context const& ctx, xgboost::MetaInfo info,
               xgboost::common::HistogramCuts cuts, int max_bin, Device const& device,
               std::shared_ptr<BinnedMatrix const> bins);

  /// Null if they are on another device, or the types of features have changed since. A `max_bin`
  /// of 0 takes whatever exists.
  [[nodiscard]] std::shared_ptr<BinnedMatrix const> Bins(Device const& device, int max_bin) const;

  [[nodiscard]] bool GHistIndexExists() const override { return true; }
  [[nodiscard]] bool EllpackExists() const override;
  xgboost::BatchSet<xgboost::GHistIndexMatrix> GetGradientIndex(
      xgboost::Context const* ctx, xgboost::BatchParam const& param) override;
  xgboost::BatchSet<xgboost::EllpackPage> GetEllpackBatches(
      xgboost::Context const* ctx, xgboost::BatchParam const& param) override;
  xgboost::BatchSet<xgboost::ExtSparsePage> GetExtBatches(
      xgboost::Context const* ctx, xgboost::BatchParam const& param) override;

 private:
  xgboost::DMatrix& Stock();

  int max_bin_;
  std::vector<xgboost::FeatureType> types_when_binned_;
  Device device_;
  std::shared_ptr<BinnedMatrix const> bins_;
  std::shared_ptr<xgboost::GHistIndexMatrix> cuts_alone_;
  mutable std::mutex mutex_;
  std::unique_ptr<xgboost::DMatrix> stock_;
};

}  // namespace sapwood::plugin
