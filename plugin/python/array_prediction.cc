#include "plugin/python/array_prediction.h"

#include <optional>

#include "data/array_interface.h"
#include "plugin/booster/serving.h"
#include "plugin/internals/learner_parts.h"
#include "plugin/internals/version.h"

namespace sapwood::plugin {
namespace {

Table TableOf(ArrayRequest const& request) {
  DType const type = request.value_bytes == sizeof(float) ? DType::kFloat32 : DType::kFloat64;
  Table table;
  table.layout = DenseRows{{request.data, type, request.columns}};
  table.memory = request.device < 0 ? Memory::kHost : Memory::kDevice;
  table.rows = request.rows;
  table.columns = request.columns;
  table.missing = request.missing;
  return table;
}

}  // namespace

ArrayResult PredictArray(xgboost::Learner* learner, TreeBooster const& booster,
                         ArrayRequest const& request) {
  if (request.rows == 0 || request.columns != learner->GetNumFeature()) return {};
  std::int64_t const width = learner->Groups();  // It fails unless the model has been fitted.
  xgboost::ObjFunction const& objective = *LearnerParts::Objective(*learner);
  ArrayResult result{};
  Attempt(learner->Ctx(), [&](Device const& device) {
    Inference const trees = booster.Rounds(device, request.first_round, request.end_round);
    if (request.device < 0) {
      xgboost::MetaInfo info;
      info.num_row_ = request.rows;
      Floats& values = ResultOf(*learner);
      trees.Predict(TableOf(request), info, &values);
      if (request.wants_margins == 0) ApplyLink(objective, info.num_row_, &values);
      result = {values.ConstHostPointer(), static_cast<std::int64_t>(values.Size()) / request.rows};
    } else {
      auto const link = request.wants_margins != 0 ? Link::kIdentity : booster.LinkFor(objective);
      if (!link || !device.shares_cuda || request.device != device.ordinal) return;
      if (width != request.out_width) {
        result.width = width;
        return;
      }
      xgboost::ArrayInterfaceHandler::SyncCudaStream(request.stream);
      trees.PredictInto(TableOf(request), *link, request.out);
      result = {request.out, width};
    }
    Count(Operation::kPredict, device.backend);
  });
  return result;
}

}  // namespace sapwood::plugin
