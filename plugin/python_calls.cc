// What the Python package calls in place of some of XGBoost's C functions. Each has the effect of
// the function that it is named after. This interface is private.
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "adoption.h"
#include "array_prediction.h"
#include "collective.h"
#include "common/api_entry.h"
#include "device_request.h"
#include "evaluation.h"
#include "matrix_cache.h"
#include "quantise.h"
#include "shortcuts.h"
#include "xgboost/c_api.h"
#include "xgboost/learner.h"

#define SAPWOOD_EXPORT extern "C" __attribute__((visibility("default"))) int

void XGBAPISetLastError(char const* message);

namespace {

namespace plugin = sapwood::plugin;
using Matrix = std::shared_ptr<xgboost::DMatrix>;

/// A result that has been taken from its booster, for NumPy to own.
thread_local std::vector<float> result_on_offer;

Matrix MatrixOf(void* handle) {
  return handle == nullptr ? nullptr : *static_cast<Matrix*>(handle);
}

}  // namespace

SAPWOOD_EXPORT SapwoodAdopt(void* booster) {
  return plugin::Adopt(static_cast<xgboost::Learner*>(booster));
}

SAPWOOD_EXPORT SapwoodXGBoosterUpdateOneIter(void* booster, int iteration, void* matrix) {
  if (SapwoodAdopt(booster) != 0) return -1;
  return plugin::UpdateOneIter(booster, iteration, matrix);
}

SAPWOOD_EXPORT SapwoodXGBoosterReset(void* booster) { return plugin::Reset(booster); }

SAPWOOD_EXPORT SapwoodXGBoosterEvalOneIter(void* booster, int iteration, void** matrices,
                                           char const** names, bst_ulong count, char const** out) {
  if (SapwoodAdopt(booster) != 0) return -1;
  // With no matrix this configures the metrics, and gives the start of the line.
  if (XGBoosterEvalOneIter(booster, iteration, nullptr, nullptr, 0, out) != 0) return -1;
  auto const& learner = *static_cast<xgboost::Learner*>(booster);
  std::string line = *out;
  std::size_t const start = line.size();
  for (bst_ulong i = 0; i < count; ++i) {
    if (auto const part =
            plugin::EvaluateOnDevice(learner, MatrixOf(matrices[i]).get(), names[i])) {
      line += *part;
    } else if (XGBoosterEvalOneIter(booster, iteration, matrices + i, names + i, 1, out) == 0) {
      line += *out + start;
    } else {
      return -1;
    }
  }
  *out = (learner.GetThreadLocal().ret_str = line).c_str();
  return 0;
}

/// Returns whether it gave a result.
SAPWOOD_EXPORT SapwoodPredictArray(void* booster, char const* packed, plugin::ArrayResult* result) {
  plugin::ArrayRequest request{};
  std::memcpy(&request, packed, sizeof request);
  auto* learner = static_cast<xgboost::Learner*>(booster);
  return learner != nullptr && plugin::PredictArray(learner, request, result) ? 1 : 0;
}

/// Results of fewer values are left for NumPy to copy.
SAPWOOD_EXPORT SapwoodLeastOffered() { return 1 << 18; }

/// NumPy's copy of a large explanation would take longer than computing it did. So the result is
/// left for `SapwoodTakeResult`, and is valid until this thread's next such call.
SAPWOOD_EXPORT SapwoodXGBoosterPredictFromDMatrix(void* booster, void* matrix, char const* config,
                                                  bst_ulong const** shape, bst_ulong* dimensions,
                                                  float const** out) {
  if (SapwoodAdopt(booster) != 0) return -1;
  if (XGBoosterPredictFromDMatrix(booster, matrix, config, shape, dimensions, out) != 0) return -1;
  auto const& learner = *static_cast<xgboost::Learner*>(booster);
  auto& result = learner.GetThreadLocal().prediction_entry.predictions;
  if (result.Size() >= static_cast<std::size_t>(SapwoodLeastOffered()) &&
      plugin::RequestedDevice(learner.Ctx())) {
    result_on_offer = std::exchange(result.HostVector(), {});
  }
  return 0;
}

/// Sets `*owner`, for `SapwoodFreeResult`, if `data` is the result on offer.
SAPWOOD_EXPORT SapwoodTakeResult(float const* data, void** owner) {
  if (!result_on_offer.empty() && result_on_offer.data() == data) {
    *owner = new (std::nothrow) std::vector<float>{std::move(result_on_offer)};
  }
  return 0;
}

SAPWOOD_EXPORT SapwoodFreeResult(void* owner) {
  delete static_cast<std::vector<float>*>(owner);
  return 0;
}

/// Only calls from Python keep labels on the device, so this sees every change to them.
SAPWOOD_EXPORT SapwoodXGDMatrixSetInfoFromInterface(void* matrix, char const* field,
                                                    char const* array) {
  if (matrix != nullptr) plugin::MatrixCache::NoteInfoChange(*MatrixOf(matrix));
  return XGDMatrixSetInfoFromInterface(matrix, field, array);
}

SAPWOOD_EXPORT SapwoodBytesSummed(std::int64_t* bytes) {
  *bytes = plugin::BytesSummed();
  return 0;
}

/// Leaves `*out` null if XGBoost should make the matrix.
SAPWOOD_EXPORT SapwoodQuantise(char const* device, void* proxy, void* reference,
                               DataIterResetCallback* reset, XGDMatrixCallbackNext* next,
                               int one_batch, float missing, int threads, int max_bin,
                               void** out) try {
  Matrix matrix = plugin::Quantise(
      {device, proxy, reset, next, one_batch != 0, MatrixOf(reference), missing, threads, max_bin});
  if (matrix != nullptr) *out = new Matrix{std::move(matrix)};
  return 0;
} catch (std::exception const& error) {
  XGBAPISetLastError(error.what());
  return -1;
}
