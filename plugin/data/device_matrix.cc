#include "plugin/data/device_matrix.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/categorical.h"
#include "common/error_msg.h"
#include "data/proxy_dmatrix.h"
#include "data/simple_batch_iterator.h"
#include "plugin/data/cut_rules.h"

namespace sapwood::plugin {
namespace {

using xgboost::BatchParam;
using xgboost::Context;
using xgboost::GHistIndexMatrix;
using xgboost::common::HistogramCuts;

template <typename T>
std::string Interface(std::vector<T> const& values) {
  return xgboost::linalg::ArrayInterfaceStr(xgboost::linalg::MakeVec(values.data(), values.size()));
}

/// One of XGBoost's data iterators. Each bin becomes a value that falls in it.
class BinIterator {
 public:
  BinIterator(BinnedMatrix const& bins, HistogramCuts const& cuts, xgboost::MetaInfo const& info,
              xgboost::common::Span<xgboost::FeatureType const> types, int threads)
      : bins_{bins}, info_{info}, threads_{threads} {
    for (xgboost::bst_feature_t f = 0; f < info.num_col_; ++f) {
      for (std::uint32_t bin = cuts.Ptrs()[f]; bin < cuts.Ptrs()[f + 1]; ++bin) {
        examples_.emplace_back(f, xgboost::common::IsCat(types, f)
                                      ? cuts.Values()[bin]
                                      : ValueIn(cuts, f, static_cast<int>(bin)));
      }
    }
  }

  void* Proxy() { return &proxy_; }
  static void Reset(void* self) { static_cast<BinIterator*>(self)->next_row_ = 0; }
  static int Next(void* self) { return static_cast<BinIterator*>(self)->Advance() ? 1 : 0; }

 private:
  bool Advance() {
    constexpr std::uint64_t kBatchEntries = std::uint64_t{1} << 24;
    std::uint64_t const rows = std::min(
        info_.num_row_ - next_row_, 1 + kBatchEntries / (1 + info_.num_nonzero_ / info_.num_row_));
    if (rows == 0) return false;
    batch_ = bins_.Unpack(static_cast<std::int64_t>(next_row_), static_cast<std::int64_t>(rows),
                          threads_);
    next_row_ += rows;
    values_.resize(batch_.bins.size());
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i] = examples_[batch_.bins[i]].fvalue;
      batch_.bins[i] = examples_[batch_.bins[i]].index;
    }
    xgboost::data::MakeProxy(Proxy())->SetCsr(Interface(batch_.row_offsets).c_str(),
                                              Interface(batch_.bins).c_str(),
                                              Interface(values_).c_str(), info_.num_col_, true);
    return true;
  }

  BinnedMatrix const& bins_;
  xgboost::MetaInfo const& info_;
  int threads_;
  std::vector<xgboost::Entry> examples_;
  std::shared_ptr<xgboost::DMatrix> proxy_{std::make_shared<xgboost::data::DMatrixProxy>()};
  std::uint64_t next_row_{0};
  HostBins batch_;
  std::vector<float> values_;
};

}  // namespace

DeviceMatrix::DeviceMatrix(Context const& ctx, xgboost::MetaInfo info, HistogramCuts cuts,
                           int max_bin, Device const& device,
                           std::shared_ptr<BinnedMatrix const> bins)
    : max_bin_{max_bin},
      types_when_binned_{info.feature_types.ConstHostVector()},
      device_{device},
      bins_{std::move(bins)},
      cuts_alone_{std::make_shared<GHistIndexMatrix>()} {
  fmat_ctx_ = ctx;
  info_ = std::move(info);
  cuts_alone_->cut = std::move(cuts);
}

std::shared_ptr<BinnedMatrix const> DeviceMatrix::Bins(Device const& device, int max_bin) const {
  if (max_bin != 0) CHECK_EQ(max_bin, max_bin_) << xgboost::error::InconsistentMaxBin();
  bool const same_types = info_.feature_types.ConstHostVector() == types_when_binned_;
  return device == device_ && same_types ? bins_ : nullptr;
}

xgboost::DMatrix& DeviceMatrix::Stock() {
  std::lock_guard const lock{mutex_};
  if (stock_ == nullptr) {
    BinIterator rows{*bins_, cuts_alone_->cut, info_, {types_when_binned_}, fmat_ctx_.Threads()};
    xgboost::MetaInfo shape;
    shape.num_col_ = info_.num_col_;
    shape.feature_types.HostVector() = types_when_binned_;
    auto const reference = std::make_shared<DeviceMatrix>(
        fmat_ctx_, std::move(shape), cuts_alone_->cut, max_bin_, device_, nullptr);
    stock_ = MakeQuantileMatrix(&rows, rows.Proxy(), reference, &BinIterator::Reset,
                                &BinIterator::Next, fmat_ctx_.Threads(), max_bin_);
  }
  return *stock_;
}

bool DeviceMatrix::EllpackExists() const {
  std::lock_guard const lock{mutex_};
  return stock_ != nullptr && stock_->PageExists<xgboost::EllpackPage>();
}

xgboost::BatchSet<GHistIndexMatrix> DeviceMatrix::GetGradientIndex(Context const* ctx,
                                                                   BatchParam const& param) {
  // Only a matrix that takes this one as its `ref` sets that flag, and it reads the cuts alone.
  if (!param.forbid_regen) return Stock().GetBatches<GHistIndexMatrix>(ctx, param);
  CHECK_EQ(param.max_bin, max_bin_) << xgboost::error::InconsistentMaxBin();
  return xgboost::BatchSet<GHistIndexMatrix>{xgboost::BatchIterator<GHistIndexMatrix>{
      new xgboost::data::SimpleBatchIteratorImpl<GHistIndexMatrix>{cuts_alone_}}};
}

xgboost::BatchSet<xgboost::EllpackPage> DeviceMatrix::GetEllpackBatches(Context const* ctx,
                                                                        BatchParam const& param) {
  return Stock().GetBatches<xgboost::EllpackPage>(ctx, param);
}

xgboost::BatchSet<xgboost::ExtSparsePage> DeviceMatrix::GetExtBatches(Context const* ctx,
                                                                      BatchParam const& param) {
  return Stock().GetBatches<xgboost::ExtSparsePage>(ctx, param);
}

}  // namespace sapwood::plugin
