#include "bin_pages.h"

#include "cuda_host/bridge.h"
#include "cuts.h"
#include "data/ellpack_page.h"
#include "data/gradient_index.h"

namespace sapwood::plugin {
namespace {

using xgboost::EllpackPage;
using xgboost::GHistIndexMatrix;

BinPage BinsOf(GHistIndexMatrix const& page) {
  auto const rows = static_cast<std::int64_t>(page.Size());
  if (page.IsDense())
    return {rows, DenseBins{page.index.data<void>(), page.index.GetBinTypeSize()}};
  return {rows, SparseBins{page.row_ptr.data(), page.index.data<std::uint32_t>()}};
}

}  // namespace

BinPages::BinPages(xgboost::Context const* ctx, Device const& device, xgboost::DMatrix* matrix,
                   int max_bin, double sparse_threshold)
    : ctx_{*ctx},
      matrix_{matrix},
      batch_{max_bin == 0 ? xgboost::BatchParam{} : xgboost::BatchParam{max_bin, sparse_threshold}},
      ellpack_{device.shares_cuda &&
               (matrix->PageExists<EllpackPage>() || !matrix->PageExists<GHistIndexMatrix>())} {
  batch_.prefetch_copy = true;  // External-memory pages arrive whole, on the device.
}

std::weak_ptr<void const> BinPages::Identity() const {
  // The pages of an external-memory matrix come and go, but are made again only for a new max_bin.
  if (!matrix_->SingleColBlock()) return {};
  if (ellpack_) return matrix_->GetBatches<EllpackPage>(&ctx_, batch_).begin().Page();
  return matrix_->GetBatches<GHistIndexMatrix>(&ctx_, batch_).begin().Page();
}

BinSource BinPages::Source() const {
  xgboost::MetaInfo const& info = matrix_->Info();
  BinSource source;
  source.rows = static_cast<std::int64_t>(info.num_row_);
  source.entries = static_cast<std::int64_t>(info.num_nonzero_);
  // Whole loops, because an external-memory matrix must be read to its end.
  if (ellpack_) {
    for (auto const& page : matrix_->GetBatches<EllpackPage>(&ctx_, batch_)) {
      if (source.cuts.offsets.empty()) source.cuts = CopyCuts(page.Cuts(), info);
    }
  } else {
    for (auto const& page : matrix_->GetBatches<GHistIndexMatrix>(&ctx_, batch_)) {
      if (source.cuts.offsets.empty()) source.cuts = CopyCuts(page.cut, info);
    }
  }
  source.for_each_page = [*this](std::function<void(BinPage const&)> const& use) {
    if (ellpack_) {
      for (auto const& page : matrix_->GetBatches<EllpackPage>(&ctx_, batch_))
        use(DescribeEllpack(page));
    } else {
      for (auto const& page : matrix_->GetBatches<GHistIndexMatrix>(&ctx_, batch_))
        use(BinsOf(page));
    }
  };
  return source;
}

}  // namespace sapwood::plugin
