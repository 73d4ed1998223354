#include "array_prediction.h"

#include <exception>
#include <optional>

#include "c_api/c_api_utils.h"
#include "common/api_entry.h"
#include "data/array_interface.h"
#include "device_request.h"
#include "learner_parts.h"
#include "ledger.h"
#include "tree_booster.h"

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

ArrayResult OnHost(xgboost::Learner* learner, TreeBooster const& booster, Device const& device,
                   ArrayRequest const& request) {
  xgboost::MetaInfo info;
  info.num_row_ = request.rows;
  xgboost::PredictionCacheEntry& entry = learner->GetThreadLocal().prediction_entry;
  entry.Reset();
  auto& values = entry.predictions;
  booster.PredictTable(device, TableOf(request), info, &values, request.first_round,
                       request.end_round);
  if (request.wants_margins == 0) LearnerParts::Objective(*learner)->PredTransform(&values);
  return {values.ConstHostPointer(), static_cast<std::int64_t>(values.Size()) / request.rows};
}

ArrayResult OnDevice(xgboost::Learner* learner, TreeBooster const& booster, Device const& device,
                     ArrayRequest const& request) {
  std::int64_t const width = learner->Groups();
  if (width != request.out_width) return {nullptr, width};
  xgboost::ArrayInterfaceHandler::SyncCudaStream(request.stream);
  booster.PredictInto(device, TableOf(request),
                      request.wants_margins == 0 ? LearnerParts::Objective(*learner) : nullptr,
                      request.out, request.first_round, request.end_round);
  return {request.out, width};
}

}  // namespace

bool PredictArray(xgboost::Learner* learner, ArrayRequest const& request, ArrayResult* result) try {
  xgboost::XGBoostAPIGuard const guard;
  learner->Configure();
  std::optional<int> const ordinal = RequestedDevice(learner->Ctx());
  auto const* booster = dynamic_cast<TreeBooster const*>(LearnerParts::Booster(*learner));
  if (!ordinal || booster == nullptr || request.rows == 0 ||
      request.columns != learner->GetNumFeature()) {
    return false;
  }
  Device const device = OpenDevice(learner->Ctx(), *ordinal);
  bool const on_device = request.device >= 0;
  if (on_device && (!device.shares_cuda || request.device != device.ordinal)) return false;
  *result = (on_device ? OnDevice : OnHost)(learner, *booster, device, request);
  if (result->data != nullptr) Count(Operation::kPredict, device.backend);
  return true;
} catch (std::exception const&) {
  return false;
}

}  // namespace sapwood::plugin
