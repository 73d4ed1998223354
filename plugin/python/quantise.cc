#include "plugin/python/quantise.h"

#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "common/error_msg.h"
#include "common/quantile.h"
#include "data/proxy_dmatrix.h"
#include "data/quantile_dmatrix.h"
#include "dispatch/settings.h"
#include "plugin/booster/collective.h"
#include "plugin/booster/serving.h"
#include "plugin/data/cut_rules.h"
#include "plugin/data/cuts.h"
#include "plugin/data/device_matrix.h"
#include "plugin/data/tables.h"
#include "plugin/internals/device_request.h"
#include "sapwood/test_setting.h"
#include "tree/param.h"

namespace sapwood::plugin {
namespace {

using xgboost::MetaInfo;
using xgboost::common::HistogramCuts;

/// Any two sketches differ a little, which on a small table moves a held-out metric by up to a per
/// cent either way. XGBoost's takes about as long there as starting ours, and gives its very model.
constexpr std::int64_t kSketchFromCells = 1 << 20;

/// XGBoost's own cuts for the one batch that `proxy` holds.
HistogramCuts StockCuts(xgboost::Context const& ctx, MatrixRequest const& request,
                        MetaInfo const& shape) {
  namespace data = xgboost::data;
  bool fetched = true;
  data::DataIterProxy<DataIterResetCallback, XGDMatrixCallbackNext> once{
      &fetched, [](void* flag) { *static_cast<bool*>(flag) = false; },
      [](void* flag) { return std::exchange(*static_cast<bool*>(flag), true) ? 0 : 1; }};
  data::DMatrixProxy* proxy = data::MakeProxy(request.proxy);
  data::ExternalDataInfo sizes;
  data::cpu_impl::GetDataShape(&ctx, proxy, &once, request.missing, &sizes);
  HistogramCuts cuts = StartCuts({});
  std::vector<xgboost::FeatureType> types;
  data::cpu_impl::MakeSketches(&ctx, &once, proxy, nullptr, request.missing, &cuts,
                               {request.max_bin, xgboost::tree::TrainParam::DftSparseThreshold()},
                               shape, sizes, &types);
  return cuts;
}

/// Goes through the batches for their shape, then for their quantiles, then for their bins.
class Quantiser {
 public:
  explicit Quantiser(MatrixRequest const& request)
      : request_{request}, proxy_{*xgboost::data::MakeProxy(request.proxy)} {}

  /// False for input that is XGBoost's to refuse, or that its own GPU code reads best.
  bool Survey(int ordinal) {
    bool suits = true;
    ForEachBatch([&] {
      MetaInfo const& info = proxy_.Info();
      if (batches_++ == 0) {
        shape_.num_col_ = info.num_col_;
        shape_.feature_types.HostVector() = info.feature_types.ConstHostVector();
        ctx_.Init(xgboost::Args{{"nthread", std::to_string(request_.threads)},
                                {"device", proxy_.Ctx()->DeviceName()}});
      }
      bool const on_device = proxy_.Device().IsCUDA();
      suits = suits && info.num_col_ == shape_.num_col_ &&
              (!on_device || (proxy_.Device().ordinal == ordinal && !info.HasCategorical()));
      if (!suits) return;
      auto const categories =
          on_device ? enc::HostColumnsView{} : xgboost::data::cpu_impl::BatchCats(&proxy_);
      if (batches_ == 1) {
        categories_ = std::make_shared<xgboost::CatContainer>(
            categories, !on_device && xgboost::data::BatchCatsIsRef(&proxy_));
      }
      Span<float const> const weights = RowWeights();
      suits = categories.n_total_cats == static_cast<std::int32_t>(categories_->NumCatsTotal()) &&
              (weights.empty() || weights.size() == info.num_row_);
      shape_.num_row_ += info.num_row_;
      total_weight_ += weights.empty() ? static_cast<double>(info.num_row_)
                                       : std::accumulate(weights.begin(), weights.end(), 0.0);
    });
    return suits && shape_.num_row_ > 0 && shape_.num_col_ > 0 && request_.max_bin >= 2;
  }

  std::shared_ptr<xgboost::DMatrix> Make(Device const& device) {
    BinSource source;
    source.rows = static_cast<std::int64_t>(shape_.num_row_);
    HistogramCuts cuts = FindCuts(device, &source.entries);
    source.cuts = CopyCuts(cuts, shape_);
    MetaInfo info;
    source.for_each_page = [&](std::function<void(BinPage const&)> const& use) {
      ForEachBatch([&] {
        Table const table = DescribeBatch(&ctx_, device, proxy_, request_.missing);
        CHECK_EQ(proxy_.Info().num_col_, shape_.num_col_) << "Inconsistent number of columns.";
        use({table.rows, &table});
        if (!request_.one_batch) info.Extend(proxy_.Info(), false, true);
      });
    };
    auto bins = device.engine->Repack(device.ordinal, source, ctx_.Threads());
    if (request_.one_batch) info = std::move(proxy_.Info());
    info.num_row_ = shape_.num_row_;
    info.num_col_ = shape_.num_col_;
    info.num_nonzero_ = source.entries;
    info.Cats(categories_);
    info.feature_types.HostVector() = shape_.feature_types.ConstHostVector();
    return std::make_shared<DeviceMatrix>(ctx_, std::move(info), std::move(cuts), request_.max_bin,
                                          device, std::move(bins));
  }

 private:
  /// Python's callbacks are bound to their iterator, and ignore their argument.
  void ForEachBatch(std::function<void()> const& use) {
    if (request_.one_batch && batches_ == 1) return use();
    request_.reset(nullptr);
    while (request_.next(nullptr) != 0) {
      use();
      if (request_.one_batch) return;
    }
    request_.reset(nullptr);
  }

  /// Of the batch at hand. A query's weight goes to each of its rows.
  Span<float const> RowWeights() {
    MetaInfo const& info = proxy_.Info();
    if (info.group_ptr_.empty()) return info.weights_.ConstHostVector();
    return unrolled_ = xgboost::common::detail::UnrollGroupWeights(info);
  }

  HistogramCuts FindCuts(Device const& device, std::int64_t* entries) {
    auto const rows = static_cast<std::int64_t>(shape_.num_row_);
    HistogramCuts cuts = StartCuts({});
    if (request_.reference != nullptr) {
      xgboost::data::GetCutsFromRef(
          &ctx_, request_.reference, shape_.num_col_,
          {request_.max_bin, xgboost::tree::TrainParam::DftSparseThreshold()}, &cuts);
      shape_.feature_types.HostVector() =
          request_.reference->Info().feature_types.ConstHostVector();
    }
    bool const small = request_.one_batch && !ctx_.IsCUDA() &&
                       rows * static_cast<std::int64_t>(shape_.num_col_) <
                           TestSetting("_SAPWOOD_SKETCH_FROM_CELLS", kSketchFromCells);
    SketchParams const params{
        CategoricalFlags(shape_),
        request_.reference != nullptr || small ? 0 : SummarySize(request_.max_bin, rows),
        total_weight_};
    auto const sketch = device.engine->MakeSketch(device.ordinal, params);
    ForEachBatch([&] {
      CHECK_EQ(proxy_.Info().num_col_, shape_.num_col_) << "Inconsistent number of columns.";
      Span<float const> const weights = RowWeights();
      CHECK(weights.empty() || weights.size() == proxy_.Info().num_row_)
          << "Invalid size of sample weight.";
      sketch->Add(DescribeBatch(&ctx_, device, proxy_, request_.missing), weights, ctx_.Threads());
    });
    Summary const summary = sketch->Finish(ctx_.Threads());
    CHECK(!summary.has_infinity) << xgboost::error::InfInData();
    *entries = summary.entries;
    if (request_.reference != nullptr) return cuts;
    if (small) return StockCuts(ctx_, request_, shape_);
    return ChooseCuts(summary, params.categorical, request_.max_bin, rows, ctx_.Threads());
  }

  MatrixRequest const& request_;
  xgboost::data::DMatrixProxy& proxy_;
  xgboost::Context ctx_;
  std::int64_t batches_{0};
  MetaInfo shape_;
  std::shared_ptr<xgboost::CatContainer> categories_;
  double total_weight_{0};
  std::vector<float> unrolled_;
};

}  // namespace

std::shared_ptr<xgboost::DMatrix> Quantise(MatrixRequest const& request) {
  if (dispatch::IsOff()) return nullptr;
  xgboost::Context asked;
  xgboost::Args args;
  if (!request.device.empty()) args.emplace_back("device", request.device);
  asked.Init(args);
  std::optional<int> const ordinal = RequestedDevice(&asked);
  if (!ordinal) return nullptr;
  Quantiser quantiser{request};
  std::shared_ptr<xgboost::DMatrix> matrix;
  // Among several workers, XGBoost's distributed sketch decides.
  if (Workers() != 0 || !quantiser.Survey(*ordinal)) {
    Count(Operation::kBin, dispatch::kByXGBoost);
  } else {
    Serve(
        &asked, Operation::kBin, [&](Device const& device) { matrix = quantiser.Make(device); },
        [] {});
  }
  return matrix;
}

}  // namespace sapwood::plugin
