// Sapwood's updater and predictor, made by name through XGBoost's registries and used with no
// booster.
#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "gbm/gbtree_model.h"
#include "random.h"
#include "sapwood/c_api.h"
#include "tree/param.h"
#include "xgboost/c_api.h"
#include "xgboost/gradient.h"
#include "xgboost/predictor.h"
#include "xgboost/tree_updater.h"

namespace sapwood::test {
namespace {

using xgboost::Context;
using Floats = xgboost::HostDeviceVector<float>;

constexpr std::size_t kRows = 200;
constexpr std::size_t kColumns = 3;

class Registries : public testing::Test {
 protected:
  Registries() {
    cpu_.Init(xgboost::Args{{"device", "cpu"}, {"nthread", "1"}});
    gpu_.Init(xgboost::Args{{"device", "gpu"}, {"nthread", "1"}});
    Random random{1};
    for (float& value : values_)
      value = random.Chance(0.1) ? NAN : static_cast<float>(random.Below(9));
    void* handle = nullptr;
    XGDMatrixCreateFromMat(values_.data(), kRows, kColumns, NAN, &handle);
    matrix_ = *static_cast<std::shared_ptr<xgboost::DMatrix>*>(handle);
    XGDMatrixFree(handle);
  }

  /// Adds a tree that fits `sign` times a function of the features.
  void Grow(char const* name, Context const& ctx, float sign, xgboost::gbm::GBTreeModel* model) {
    xgboost::GradientContainer gradients;
    gradients.gpair.Reshape(kRows, 1);
    for (std::size_t row = 0; row < kRows; ++row) {
      float const* x = &values_[row * kColumns];
      gradients.gpair(row, 0) = {sign * std::fmax(x[0], 2.0F) * std::fmin(x[1], 5.0F), 1};
    }
    xgboost::tree::TrainParam param;
    param.UpdateAllowUnknown(xgboost::Args{{"max_depth", "3"}});
    std::unique_ptr<xgboost::TreeUpdater> const updater{
        xgboost::TreeUpdater::Create(name, &ctx, &shape_.task)};
    updater->Configure({});
    xgboost::gbm::TreesOneIter trees(1);
    trees[0].push_back(std::make_unique<xgboost::RegTree>(1, kColumns));
    std::vector<xgboost::HostDeviceVector<int>> positions(1);
    updater->Update(&param, &gradients, matrix_.get(), {positions}, {trees[0][0].get()});
    model->CommitModel(std::move(trees));
  }

  /// Margins, in place and not; leaves; values; and interactions.
  std::vector<float> Answers(xgboost::Predictor const& predictor,
                             xgboost::gbm::GBTreeModel const& model) {
    Floats all;
    xgboost::PredictionCacheEntry entry;
    predictor.InitOutPredictions(matrix_->Info(), &entry.predictions, model);
    predictor.PredictBatch(matrix_.get(), &entry, model, 0);
    all.Extend(entry.predictions);
    void* proxy = nullptr;
    XGProxyDMatrixCreate(&proxy);
    auto const rows = xgboost::linalg::MakeTensorView(&cpu_, values_, kRows, kColumns);
    XGProxyDMatrixSetDataDense(proxy, xgboost::linalg::ArrayInterfaceStr(rows).c_str());
    EXPECT_TRUE(predictor.InplacePredict(*static_cast<std::shared_ptr<xgboost::DMatrix>*>(proxy),
                                         model, NAN, &entry));
    XGDMatrixFree(proxy);
    all.Extend(entry.predictions);
    Floats out;
    predictor.PredictLeaf(matrix_.get(), &out, model);
    all.Extend(out);
    predictor.PredictContribution(matrix_.get(), &out, model);
    all.Extend(out);
    predictor.PredictInteractionContributions(matrix_.get(), &out, model);
    all.Extend(out);
    return all.HostVector();
  }

  Context cpu_;
  Context gpu_;
  std::vector<float> values_ = std::vector<float>(kRows * kColumns);
  std::shared_ptr<xgboost::DMatrix> matrix_;
  xgboost::LearnerModelParam shape_{
      kColumns, xgboost::linalg::Vector<float>{{0.5F}, {1}, xgboost::DeviceOrd::CPU()}, 1, 1,
      xgboost::MultiStrategy::kOneOutputPerTree};
};

TEST_F(Registries, OurUpdaterAndPredictorGiveTheCpusAnswers) {
  std::unique_ptr<xgboost::Predictor> const stock{
      xgboost::Predictor::Create("cpu_predictor", &cpu_)};
  std::unique_ptr<xgboost::Predictor> const ours{
      xgboost::Predictor::Create("sapwood_predictor", &gpu_)};
  // The second model has other trees at the same places, and nobody tells the predictor.
  for (float const sign : {1.0F, -1.0F}) {
    xgboost::gbm::GBTreeModel expected_model{&shape_, &cpu_};
    xgboost::gbm::GBTreeModel model{&shape_, &gpu_};
    Grow("grow_quantile_histmaker", cpu_, sign, &expected_model);
    Grow("grow_sapwood", gpu_, sign, &model);
    ASSERT_GT(model.trees.front()->NumExtraNodes(), 8);
    std::vector<float> const expected = Answers(*stock, expected_model);
    std::vector<float> const found = Answers(*ours, model);
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], 1e-5) << i;
  }
  EXPECT_STREQ(SapwoodStats(),
               R"({"train": {"emulator": 2}, "predict": {"emulator": 4}, "leaf": {"emulator": 2}, )"
               R"("shap": {"emulator": 2}, "interactions": {"emulator": 2}})");
}

}  // namespace
}  // namespace sapwood::test
