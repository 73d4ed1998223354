#include "plugin/booster/inference.h"

#include <optional>

#include "plugin/data/tables.h"
#include "plugin/model/host_output.h"
#include "plugin/model/margins.h"
#include "plugin/model/trees.h"
#include "sapwood/error.h"

namespace sapwood::plugin {

using xgboost::DMatrix;

Inference::Inference(xgboost::Context const* ctx, Device const& device,
                     dispatch::BoosterState* state, xgboost::gbm::GBTreeModel const& model,
                     int tree_begin, int tree_end, std::vector<float> const* weights)
    : ctx_{ctx},
      device_{device},
      state_{state},
      model_{model},
      trees_{ShapeOf(model).num_feature,
             static_cast<int>(ShapeOf(model).OutputLength()),
             ReaderOf(model),
             {tree_begin, TreeEnd(model, tree_end), {}},
             ctx->Threads()} {
  if (weights == nullptr) return;
  if (weights->size() < static_cast<std::size_t>(trees_.range.end)) {
    throw InvalidInput{"The model is malformed: it has fewer tree weights than trees."};
  }
  trees_.range.weights = *weights;
}

void Inference::AddTo(DMatrix* matrix, Floats* out) const {
  CHECK_EQ(out->Size(), matrix->Info().num_row_ * trees_.outputs);
  // Later pages cannot be retried once earlier ones have been added, so several go to a copy.
  std::vector<float> copy;
  ForEachTable(ctx_, device_, matrix, model_, [&](Table const& table, std::int64_t first_row) {
    bool const whole = static_cast<std::size_t>(table.rows) == matrix->Info().num_row_;
    if (!whole && copy.empty()) copy = out->ConstHostVector();
    state_->Predict(device_, trees_, table,
                    copy.empty() ? ToMargins(ctx_, device_, out)
                                 : Margins{copy.data() + first_row * trees_.outputs});
  });
  if (!copy.empty()) out->Copy(copy);
}

void Inference::AddTo(DMatrix* matrix, Margins out) const {
  ForEachTable(ctx_, device_, matrix, model_, [&](Table const& table, std::int64_t first_row) {
    state_->Predict(device_, trees_, table, {out.data + first_row * trees_.outputs, out.memory});
  });
}

void Inference::Predict(Table const& table, xgboost::MetaInfo const& info, Floats* out) const {
  if (ctx_->IsCUDA()) out->SetDevice(ctx_->Device());
  out->Resize(0);
  out->Resize(info.num_row_ * trees_.outputs);
  // The engine fills in base scores sooner: XGBoost would wait for that, or upload them.
  std::optional<BaseScore> const start =
      info.base_margin_.Empty() ? BaseScoreOn(ctx_, device_, model_) : std::nullopt;
  if (!start) WriteFirstMargins(info, model_, out);
  Margins margins = ToMargins(ctx_, device_, out);
  margins.start = start;
  state_->Predict(device_, trees_, table, margins);
}

void Inference::PredictInto(Table const& table, Link link, float* out) const {
  std::optional<BaseScore> const start = BaseScoreOn(ctx_, device_, model_);
  if (!start) throw Unsupported{"the device cannot read the base scores"};
  // Other threads' predictions can extend only a model that lacks some trees.
  bool const whole = trees_.range.end == TreeEnd(model_, 0);
  state_->Predict(device_, trees_, table, {out, Memory::kDevice, start, link, whole});
}

void Inference::Leaves(DMatrix* matrix, Floats* out) const {
  HostResult result{out, LeavesShape(*matrix, trees_.range.end)};
  ForEachTable(ctx_, device_, matrix, model_, [&](Table const& table, std::int64_t first_row) {
    state_->Leaves(device_, trees_, table,
                   [&] { return result.Data() + first_row * trees_.range.end; });
  });
  result.Data();
}

void Inference::Explain(DMatrix* matrix, bool interactions, Floats* out) const {
  std::size_t const outputs = trees_.outputs;
  std::size_t const side = trees_.features + 1;
  std::size_t const width = outputs * side * (interactions ? side : 1);
  HostResult result{out, ExplanationShape(*matrix, model_, interactions)};
  std::vector<float> const base_scores = BaseScores(model_);
  Span<float const> const margins = BaseMargins(matrix->Info(), model_).ConstHostVector();
  ForEachTable(ctx_, device_, matrix, model_, [&](Table const& table, std::int64_t first_row) {
    Intercepts const intercepts =
        margins.empty() ? Intercepts{base_scores}
                        : Intercepts{margins.data() + first_row * outputs, table.rows * outputs};
    state_->Explain(device_, trees_, table, interactions, intercepts,
                    [&] { return result.Data() + first_row * width; });
  });
  result.Data();
}

}  // namespace sapwood::plugin
