// What the Python package calls in place of some of XGBoost's C functions. Each has the effect of
// the function that it is named after. This interface is private.
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "c_api/c_api_error.h"
#include "plugin/booster/adoption.h"
#include "plugin/booster/collective.h"
#include "plugin/internals/handover.h"
#include "plugin/internals/matrix_keeper.h"
#include "plugin/internals/version.h"
#include "plugin/python/array_prediction.h"
#include "plugin/python/evaluation.h"
#include "plugin/python/quantise.h"
#include "xgboost/c_api.h"

#define SAPWOOD_EXPORT extern "C" __attribute__((visibility("default"))) int

namespace {

namespace plugin = sapwood::plugin;
using Matrix = std::shared_ptr<xgboost::DMatrix>;

/// A result that has been taken from its booster, for NumPy to own.
thread_local std::vector<float> result_on_offer;

Matrix const& MatrixOf(void* handle) {
  CHECK_HANDLE();
  return *static_cast<Matrix*>(handle);
}

/// As in XGBoost's own functions, this puts the thread's current GPU back, and turns an exception
/// into a status.
template <typename Work>
int AsCall(Work work) {
  API_BEGIN();
  work();
  API_END();
}

template <typename Work>
int OnLearner(void* handle, Work work) {
  return AsCall([&] {
    CHECK_HANDLE();
    work(static_cast<xgboost::Learner*>(handle));
  });
}

}  // namespace

SAPWOOD_EXPORT SapwoodXGBoosterUpdateOneIter(void* booster, int iteration, void* matrix) {
  return OnLearner(booster, [&](xgboost::Learner* learner) {
    plugin::TreeBooster* const own = plugin::OwnBooster(learner);
    if (own == nullptr) return learner->UpdateOneIter(iteration, MatrixOf(matrix));
    own->Update(learner, iteration, MatrixOf(matrix));
  });
}

SAPWOOD_EXPORT SapwoodXGBoosterReset(void* booster) { return OnLearner(booster, plugin::Reset); }

SAPWOOD_EXPORT SapwoodXGBoosterEvalOneIter(void* booster, int iteration, void** matrices,
                                           char const** names, bst_ulong count, char const** out) {
  return OnLearner(booster, [&](xgboost::Learner* learner) {
    // With no matrix this makes the metrics, and gives the start of the line.
    std::string line = learner->EvalOneIter(iteration, {}, {});
    for (bst_ulong i = 0; i < count; ++i) {
      line += plugin::Evaluate(learner, MatrixOf(matrices[i]), names[i]);
    }
    *out = (learner->GetThreadLocal().ret_str = line).c_str();
  });
}

/// With a null request it only readies the booster for XGBoost's own call.
SAPWOOD_EXPORT SapwoodPredictArray(void* booster, char const* packed, plugin::ArrayResult* result) {
  return OnLearner(booster, [&](xgboost::Learner* learner) {
    plugin::TreeBooster const* const own = plugin::OwnBooster(learner);
    if (packed == nullptr) return;
    plugin::ArrayRequest request{};
    std::memcpy(&request, packed, sizeof request);
    *result = own == nullptr ? plugin::ArrayResult{} : plugin::PredictArray(learner, *own, request);
  });
}

/// Whether the booster has the matrix's feature names, and would take no types from it.
SAPWOOD_EXPORT SapwoodFeaturesAgree(void* booster, void* matrix, int* agree) {
  return OnLearner(booster, [&](xgboost::Learner const* learner) {
    xgboost::MetaInfo const& info = MatrixOf(matrix)->Info();
    std::vector<std::string> names;
    std::vector<std::string> types;
    learner->GetFeatureNames(&names);
    learner->GetFeatureTypes(&types);
    *agree = names == info.feature_names && (!types.empty() || info.feature_type_names.empty());
  });
}

/// Results of fewer values are left for NumPy to copy.
SAPWOOD_EXPORT SapwoodLeastOffered() { return 1 << 18; }

/// NumPy's copy of a large explanation would take longer than computing it did. So the result is
/// left for `SapwoodTakeResult`, and is valid until this thread's next such call.
SAPWOOD_EXPORT SapwoodXGBoosterPredictFromDMatrix(void* booster, void* matrix, char const* config,
                                                  bst_ulong const** shape, bst_ulong* dimensions,
                                                  float const** out) {
  bool own = false;
  if (OnLearner(booster, [&](auto* learner) { own = plugin::OwnBooster(learner) != nullptr; }) !=
          0 ||
      XGBoosterPredictFromDMatrix(booster, matrix, config, shape, dimensions, out) != 0) {
    return -1;
  }
  auto& result = plugin::ResultOf(*static_cast<xgboost::Learner*>(booster));
  if (own && result.Size() >= static_cast<std::size_t>(SapwoodLeastOffered())) {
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
  auto* const state = matrix == nullptr ? nullptr : plugin::StateOf(MatrixOf(matrix).get(), false);
  if (state != nullptr) ++state->labels_version;
  if (state != nullptr && !plugin::kCachesBaseMargins && std::string_view{field} == "base_margin") {
    ++state->margins_version;
  }
  return XGDMatrixSetInfoFromInterface(matrix, field, array);
}

SAPWOOD_EXPORT SapwoodBytesSummed(std::int64_t* bytes) {
  *bytes = plugin::BytesSummed();
  return 0;
}

/// Leaves `*out` null if XGBoost should make the matrix.
SAPWOOD_EXPORT SapwoodQuantise(char const* device, void* proxy, void* reference,
                               DataIterResetCallback* reset, XGDMatrixCallbackNext* next,
                               int one_batch, float missing, int threads, int max_bin, void** out) {
  return AsCall([&] {
    Matrix matrix = plugin::Quantise({device, proxy, reset, next, one_batch != 0,
                                      reference == nullptr ? nullptr : MatrixOf(reference), missing,
                                      threads, max_bin});
    if (matrix != nullptr) *out = new Matrix{std::move(matrix)};
  });
}
