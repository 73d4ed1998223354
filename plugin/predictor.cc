#include "predictor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "device_request.h"
#include "host_output.h"
#include "margins.h"
#include "sapwood/error.h"
#include "serve.h"
#include "settings.h"
#include "tables.h"
#include "trees.h"

namespace sapwood::plugin {
namespace {

using xgboost::DMatrix;
using GBTreeModel = Predictor::GBTreeModel;

/// An `end` of 0 means all trees.
int TreeEnd(GBTreeModel const& model, int end) {
  auto const trees = static_cast<int>(model.trees.size());
  return end == 0 || end > trees ? trees : end;
}

/// Null `weights` mean the model's own.
TreeRange RangeOf(GBTreeModel const& model, int begin, int end,
                  std::vector<float> const* weights = nullptr) {
  TreeRange range{begin, TreeEnd(model, end), {}};
  if (weights == nullptr) weights = model.TreeWeights();
  if (weights == nullptr) return range;
  if (weights->size() < static_cast<std::size_t>(range.end)) {
    throw InvalidInput{"The model is malformed: it has fewer tree weights than trees."};
  }
  range.weights = *weights;
  return range;
}

Shape ExplanationShape(DMatrix const& matrix, GBTreeModel const& model, bool interactions) {
  Shape shape{matrix.Info().num_row_, model.learner_model_param->OutputLength()};
  shape.resize(interactions ? 4 : 3, model.learner_model_param->num_feature + std::size_t{1});
  return shape;
}

/// XGBoost's GPU explanations of such a model are wrong where a category is missing.
bool HasCategories(GBTreeModel const& model) { return model.Cats()->HasCategorical(); }

}  // namespace

Predictor::Predictor(xgboost::Context const* ctx, MakePredictor const& make_gpu,
                     MakePredictor make_cpu)
    : xgboost::Predictor{ctx},
      stock_is_cpu_{!make_gpu},
      stock_{make_gpu ? make_gpu(ctx) : make_cpu(ctx)},
      make_cpu_{std::move(make_cpu)} {}

void Predictor::Forget() {
  std::lock_guard const lock{mutex_};
  model_.reset();
}

std::shared_ptr<Model> Predictor::ModelAt(Home const& home) const {
  std::lock_guard const lock{mutex_};
  if (model_ == nullptr || home.device != home_.device || home.features != home_.features ||
      home.outputs != home_.outputs) {
    model_ = home.device.engine->MakeModel(home.device.ordinal, home.features, home.outputs);
    home_ = home;
  }
  return model_;
}

std::function<Tree(int)> Predictor::ReaderOf(GBTreeModel const& model) const {
  std::lock_guard const lock{mutex_};  // The first look may copy from the device.
  return [&model, outputs = model.tree_info.ConstHostSpan().data()](int i) {
    return ReadTree(*model.trees[i], static_cast<int>(outputs[i]));
  };
}

std::shared_ptr<Model> Predictor::ModelOn(Device const& device, GBTreeModel const& model,
                                          int tree_end, std::optional<int> threads) const {
  xgboost::LearnerModelParam const& shape = *model.learner_model_param;
  std::shared_ptr<Model> held =
      ModelAt({device, shape.num_feature, static_cast<int>(shape.OutputLength())});
  held->Extend(tree_end, ReaderOf(model), threads ? *threads : ctx_->Threads());
  return held;
}

void Predictor::WithCpu(Use const& use) const {
  xgboost::Context const cpu = ctx_->MakeCPU();
  use(*std::unique_ptr<xgboost::Predictor>{make_cpu_(&cpu)});
}

void Predictor::WithStock(bool prefer_cpu, Use const& use) const {
  if (!ctx_->IsCUDA() || IsOff()) return use(*stock_);
  if (prefer_cpu) return WithCpu(use);
  try {
    use(*stock_);
  } catch (dmlc::Error const&) {
    WithCpu(use);
  }
}

void Predictor::PredictBatch(DMatrix* matrix, xgboost::PredictionCacheEntry* out,
                             GBTreeModel const& model, int tree_begin, int tree_end,
                             std::vector<float> const* weights) const {
  auto const on_device = [&](Device const& device) {
    TreeRange const range = RangeOf(model, tree_begin, tree_end, weights);
    std::shared_ptr<Model> const held = ModelOn(device, model, range.end);
    std::int64_t const outputs = model.learner_model_param->OutputLength();
    CHECK_EQ(out->predictions.Size(), matrix->Info().num_row_ * outputs);
    // Later pages cannot be retried once earlier ones have been added, so several go to a copy.
    std::vector<float> copy;
    ForEachTable(ctx_, device, matrix, model, [&](Table const& table, std::int64_t first_row) {
      bool const whole = static_cast<std::size_t>(table.rows) == matrix->Info().num_row_;
      if (!whole && copy.empty()) copy = out->predictions.ConstHostVector();
      Margins const margins = copy.empty()
                                  ? ToMargins(ctx_, device, &out->predictions)
                                  : Margins{copy.data() + first_row * outputs, Memory::kHost};
      held->Predict(table, range, margins, ctx_->Threads());
    });
    if (!copy.empty()) out->predictions.Copy(copy);
  };
  auto const predict = [&](auto const& stock) {
    stock.PredictBatch(matrix, out, model, tree_begin, tree_end, weights);
  };
  // Given a GPU's context, the CPU's predictor would read categories from device memory and crash.
  Serve(ctx_, Operation::kPredict, on_device,
        [&] { stock_is_cpu_ ? WithStock(true, predict) : predict(*stock_); });
}

void Predictor::AddTrees(Device const& device, DMatrix* matrix, GBTreeModel const& model,
                         int tree_begin, Margins margins) const {
  TreeRange const range = RangeOf(model, tree_begin, 0);
  std::shared_ptr<Model> const held = ModelOn(device, model, range.end);
  std::int64_t const outputs = model.learner_model_param->OutputLength();
  ForEachTable(ctx_, device, matrix, model, [&](Table const& table, std::int64_t first_row) {
    held->Predict(table, range, {margins.data + first_row * outputs, margins.memory},
                  ctx_->Threads());
  });
  Count(Operation::kPredict, device.backend);
}

void Predictor::PredictTable(Device const& device, Table const& table,
                             xgboost::MetaInfo const& info, GBTreeModel const& model, Floats* out,
                             int tree_begin, int tree_end) const {
  TreeRange const range = RangeOf(model, tree_begin, tree_end);
  std::shared_ptr<Model> const held = ModelOn(device, model, range.end);
  // The engine fills in base scores sooner: XGBoost would wait for that, or upload them.
  std::optional<BaseScore> const start =
      info.base_margin_.Empty() ? BaseScoreOn(ctx_, device, model) : std::nullopt;
  if (start) {
    if (ctx_->IsCUDA()) out->SetDevice(ctx_->Device());
    out->Resize(0);
    out->Resize(info.num_row_ * model.learner_model_param->OutputLength());
  } else {
    InitOutPredictions(info, out, model);
  }
  Margins margins = ToMargins(ctx_, device, out);
  margins.start = start;
  held->Predict(table, range, margins, ctx_->Threads());
}

void Predictor::PredictInto(Device const& device, Table const& table, GBTreeModel const& model,
                            Link link, float* out, int tree_begin, int tree_end) const {
  std::optional<BaseScore> const start = BaseScoreOn(ctx_, device, model);
  if (!start) throw Unsupported{"the device cannot read the base scores"};
  TreeRange const range = RangeOf(model, tree_begin, tree_end);
  // Other threads' predictions can extend only a model that lacks some trees.
  bool const whole = range.end == TreeEnd(model, 0);
  int const threads = ctx_->Threads();  // It makes a system call.
  ModelOn(device, model, range.end, threads)
      ->Predict(table, range, {out, Memory::kDevice, start, link, whole}, threads);
}

bool Predictor::InplacePredict(std::shared_ptr<DMatrix> proxy, GBTreeModel const& model,
                               float missing, xgboost::PredictionCacheEntry* out, int tree_begin,
                               int tree_end) const {
  bool known = true;
  Serve(
      ctx_, Operation::kPredict,
      [&](Device const& device) {
        PredictTable(device, DescribeProxy(ctx_, device, *proxy, model, missing), proxy->Info(),
                     model, &out->predictions, tree_begin, tree_end);
      },
      [&] { known = stock_->InplacePredict(proxy, model, missing, out, tree_begin, tree_end); });
  return known;
}

void Predictor::PredictLeaf(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                            int tree_end) const {
  Shape const shape{matrix->Info().num_row_, static_cast<std::size_t>(TreeEnd(model, tree_end))};
  if (RequestedDevice(ctx_)) RefuseIfTooLarge(shape);
  auto const on_device = [&](Device const& device) {
    TreeRange const range = RangeOf(model, 0, tree_end);
    HostResult result{out, shape};
    std::shared_ptr<Model> const held = ModelOn(device, model, range.end);
    ForEachTable(ctx_, device, matrix, model, [&](Table const& table, std::int64_t first_row) {
      held->PredictLeaves(
          table, range, [&] { return result.Data() + first_row * range.end; }, ctx_->Threads());
    });
    result.Data();
  };
  Serve(ctx_, Operation::kLeaf, on_device, [&] {
    // In a partial block of rows, XGBoost's GPU code can take a missing value for a stale one.
    WithStock(true, [&](auto const& stock) { stock.PredictLeaf(matrix, out, model, tree_end); });
  });
}

void Predictor::Explain(Device const& device, DMatrix* matrix, Floats* out,
                        GBTreeModel const& model, int tree_end, bool interactions) const {
  xgboost::MetaInfo const& info = matrix->Info();
  std::size_t const outputs = model.learner_model_param->OutputLength();
  std::size_t const side = model.learner_model_param->num_feature + std::size_t{1};
  HostResult result{out, ExplanationShape(*matrix, model, interactions)};
  std::size_t const width = outputs * side * (interactions ? side : 1);
  TreeRange const range = RangeOf(model, 0, tree_end);
  std::shared_ptr<Model> const held = ModelOn(device, model, range.end);

  std::vector<float> const base_scores = BaseScores(model);
  auto const margins = info.base_margin_.Data()->ConstHostSpan();
  if (!margins.empty())
    CHECK_EQ(margins.size(), info.num_row_ * outputs) << "Invalid shape of base_margin.";

  ForEachTable(ctx_, device, matrix, model, [&](Table const& table, std::int64_t first_row) {
    Intercepts const intercepts =
        margins.empty() ? Intercepts{base_scores}
                        : Intercepts{margins.data() + first_row * outputs, table.rows * outputs};
    ((*held).*(interactions ? &Model::ShapInteractions : &Model::ShapValues))(
        table, range, intercepts, [&] { return result.Data() + first_row * width; },
        ctx_->Threads());
  });
  result.Data();
}

void Predictor::PredictContribution(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                                    int tree_end, bool approximate, int condition,
                                    unsigned condition_feature) const {
  if (RequestedDevice(ctx_)) RefuseIfTooLarge(ExplanationShape(*matrix, model, false));
  auto const on_device = [&](Device const& device) {
    if (approximate) throw Unsupported{"approx_contribs has no kernel"};
    if (condition != 0) throw Unsupported{"conditional SHAP values have no kernel"};
    Explain(device, matrix, out, model, tree_end, false);
  };
  Serve(ctx_, Operation::kShap, on_device, [&] {
    WithStock(HasCategories(model), [&](auto const& stock) {
      stock.PredictContribution(matrix, out, model, tree_end, approximate, condition,
                                condition_feature);
    });
  });
}

void Predictor::PredictInteractionContributions(DMatrix* matrix, Floats* out,
                                                GBTreeModel const& model, int tree_end,
                                                bool approximate) const {
  if (RequestedDevice(ctx_)) RefuseIfTooLarge(ExplanationShape(*matrix, model, true));
  auto const on_device = [&](Device const& device) {
    if (approximate) throw Unsupported{"approx_contribs has no kernel"};
    Explain(device, matrix, out, model, tree_end, true);
  };
  Serve(ctx_, Operation::kInteractions, on_device, [&] {
    WithStock(HasCategories(model), [&](auto const& stock) {
      stock.PredictInteractionContributions(matrix, out, model, tree_end, approximate);
    });
  });
}

}  // namespace sapwood::plugin
