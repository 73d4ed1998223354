#include "explain/explainer.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "explain/background.h"
#include "explain/sums.h"
#include "runtime/context.h"
#include "sapwood/error.h"
#include "table/feed.h"

namespace sapwood {
namespace {

std::int64_t HostWidth(Table const& table, std::int64_t width) {
  return table.memory == Memory::kHost ? width : 0;
}

class DeviceExplainer : public Explainer {
 public:
  explicit DeviceExplainer(ExplainedModel const& model)
      : model_{model}, features_{model.forest.Features()}, outputs_{model.forest.Outputs()} {}

  void SetBackground(Table const& table, OutputScale scale, Span<float const> intercepts) override {
    runtime::DeviceScope const scope{model_.device};
    RowFeed feed = Feed(table);
    background_.emplace(model_, BackgroundRows{&feed, table.rows, SumsFor(table, scale)}, scale,
                        intercepts);
    scale_ = scale;
  }

  std::vector<float> ExpectedSums() override {
    runtime::DeviceScope const scope{model_.device};
    return Program(false).expected_values;
  }

  void TreeSums(Table const& table, float* out) override {
    runtime::DeviceScope const scope{model_.device};
    AddTrees(table, {out, table.memory});
  }

  void Values(Table const& table, float const* labels, float* out,
              Progress const& progress) override {
    runtime::DeviceScope const scope{model_.device};
    ShapLayout const layout{model_.map.feature_of_column, features_ * outputs_, 1, outputs_, 0};
    if (!background_) return Collect(Program(false), table, layout, out, progress);
    BackgroundSums const sums{*background_, table.rows, HostWidth(table, layout.row),
                              SumsFor(table, scale_), labels};
    Stream(table, sums.ChunkRows(), {out, layout.row}, progress,
           [&](Chunk const& chunk, std::int64_t first_row, float* to) {
             sums.Write(chunk, first_row, layout, to);
           });
  }

  void Interactions(Table const& table, float* out, Progress const& progress) override {
    runtime::DeviceScope const scope{model_.device};
    std::int64_t const line = features_ * outputs_;
    Collect(Program(true), table,
            {model_.map.feature_of_column, features_ * line, 1, line, outputs_}, out, progress);
  }

  void Pairs(Table const& table, Span<FeaturePair const> pairs, float* out,
             Progress const& progress) override {
    if (pairs.empty()) return;
    runtime::DeviceScope const scope{model_.device};
    std::vector<FeaturePair> columns;
    for (FeaturePair const pair : pairs)
      columns.push_back({ColumnOf(pair.first), ColumnOf(pair.second)});
    Buffer<FeaturePair> const wanted{columns};
    ShapProgram const& program = Program(true);
    auto const count = static_cast<std::int64_t>(pairs.size());
    ShapSums const sums{program, table.rows, HostWidth(table, count * outputs_), SumRoom::kAmple};
    Stream(table, sums.ChunkRows(), {out, count * outputs_}, progress,
           [&](Chunk const& chunk, std::int64_t, float* to) {
             WritePairs(sums.Add(chunk), wanted.data(), count, to);
           });
  }

  PairStrengths Strengths(Table const& table, Progress const& progress) override {
    runtime::DeviceScope const scope{model_.device};
    ShapProgram const& program = Program(true);
    ShapSums const sums{program, table.rows, 0, SumRoom::kAmple};
    Buffer<double> const sizes(program.column_pairs.size());
    sizes.Zero();
    Stream(table, sums.ChunkRows(), {nullptr, 0}, progress,
           [&](Chunk const& chunk, std::int64_t, float*) {
             AddPairSizes(sums.Add(chunk), sizes.data());
           });
    std::vector<double> const totals = sizes.ToHost();
    std::vector<std::int32_t> const& features = model_.forest.FeatureOfColumn();
    PairStrengths strengths;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (totals[i] == 0) continue;
      FeaturePair const pair = program.column_pairs[i];
      auto const [lower, higher] = std::minmax(features[pair.first], features[pair.second]);
      strengths.pairs.push_back({lower, higher});
      strengths.means.push_back(totals[i] / static_cast<double>(table.rows * outputs_));
    }
    return strengths;
  }

 private:
  struct Results {
    float* data;
    std::int64_t width;
  };

  ShapProgram const& Program(bool pairs) {
    std::lock_guard const lock{mutex_};
    std::optional<ShapProgram>& program = programs_[pairs ? 1 : 0];
    return program ? *program : program.emplace(model_.forest, model_.range, pairs, model_.threads);
  }

  [[nodiscard]] std::int32_t ColumnOf(std::int32_t feature) const {
    if (feature < 0 || feature >= features_)
      throw InvalidInput{"A pair names no feature of the model."};
    return model_.forest.ColumnOfFeature()[feature];
  }

  [[nodiscard]] RowFeed Feed(Table const& table) const {
    return {table, model_.forest.FeatureOfColumn(), model_.map, model_.threads};
  }

  void AddTrees(Table const& table, Margins sums) const {
    if (sums.memory == Memory::kHost) {
      std::fill_n(sums.data, table.rows * outputs_, 0.0F);
    } else {
      runtime::Fill(sums.data, 0, sizeof(float) * table.rows * outputs_);
    }
    model_.predictor->Predict(table, model_.range, sums, model_.threads);
    runtime::Wait();
  }

  /// The rows' tree sums on the device, or none if `scale` does not depend on them.
  [[nodiscard]] Buffer<float> SumsFor(Table const& table, OutputScale scale) const {
    if (scale == OutputScale::kMargin) return {};
    Buffer<float> sums(table.rows * outputs_);
    AddTrees(table, {sums.data(), Memory::kDevice});
    return sums;
  }

  /// Results for the device are written in place.
  void Stream(Table const& table, std::int64_t chunk_rows, Results results,
              Progress const& progress, RowFeed::Compute const& compute) const {
    bool const to_host = HostWidth(table, results.width) > 0;
    HostOutput output;
    if (to_host) output = {results.width, [&] { return results.data; }};
    std::int64_t finished = 0;
    Feed(table).Run(
        chunk_rows, output, [&](Chunk const& chunk, std::int64_t first_row, float* staged) {
          progress(finished);
          compute(chunk, first_row, to_host ? staged : results.data + first_row * results.width);
          finished = first_row;
        });
  }

  void Collect(ShapProgram const& program, Table const& table, ShapLayout const& layout, float* out,
               Progress const& progress) const {
    ShapSums const sums{program, table.rows, HostWidth(table, layout.row), SumRoom::kAmple};
    Stream(table, sums.ChunkRows(), {out, layout.row}, progress,
           [&](Chunk const& chunk, std::int64_t, float* to) {
             WriteShapResults(sums.Add(chunk), layout, {}, to);
           });
  }

  ExplainedModel model_;
  std::int64_t features_;
  int outputs_;
  std::mutex mutex_;
  std::optional<ShapProgram> programs_[2];
  std::optional<Background> background_;
  OutputScale scale_{OutputScale::kMargin};
};

}  // namespace

std::unique_ptr<Explainer> MakeDeviceExplainer(ExplainedModel const& model) {
  return std::make_unique<DeviceExplainer>(model);
}

}  // namespace sapwood
