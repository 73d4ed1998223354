#include "head_start.h"

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <future>
#include <optional>
#include <utility>

#include "device_request.h"
#include "learner_parts.h"
#include "settings.h"
#include "xgboost/c_api.h"
#include "xgboost/json.h"

namespace sapwood::plugin {
namespace {

struct Request {
  bool interactions;
  int end_round;
};

struct Offer {
  TreeBooster const* booster;
  Device device;
  int most_threads;  ///< Not positive if there is no limit.
};

/// Not null while this thread configures a learner, and another waits for an offer.
thread_local std::promise<std::optional<Offer>>* awaited = nullptr;

/// Nothing unless the call is for exact values or interactions.
std::optional<Request> ParseRequest(char const* config) try {
  using Type = xgboost::PredictionType;
  xgboost::Json const options = xgboost::Json::Load(config);
  auto const type = static_cast<Type>(xgboost::get<xgboost::Integer const>(options["type"]));
  auto const end = static_cast<int>(xgboost::get<xgboost::Integer const>(options["iteration_end"]));
  if (end < 0 || (type != Type::kContribution && type != Type::kInteraction)) return {};
  return Request{type == Type::kInteraction, end};
} catch (std::exception const&) {
  return {};
}

/// Waking from sleep would take about as long as the usual wait for an offer.
void Spin(std::future<std::optional<Offer>> const& offer) {
  auto const deadline = std::chrono::steady_clock::now() + std::chrono::microseconds{500};
  while (offer.wait_for(std::chrono::seconds{0}) != std::future_status::ready) {
    if (std::chrono::steady_clock::now() > deadline) return;
  }
}

void Prepare(Offer const& offer, Request const& request) try {
  int const team = omp_get_num_threads();
  offer.booster->PrepareShap(offer.device, request.end_round, request.interactions,
                             offer.most_threads > 0 ? std::min(offer.most_threads, team) : team);
} catch (std::exception const&) {  // NOLINT(bugprone-empty-catch): the call itself will meet it.
}

}  // namespace

int ConfigureWithHeadStart(xgboost::Learner* learner, char const* config) {
  if (learner == nullptr || config == nullptr) return 0;
  auto const* booster = dynamic_cast<TreeBooster const*>(LearnerParts::Booster(*learner));
  // Loading took all threads too. After a fork they would hang, even if `nthread` is about to be 1.
  if (booster == nullptr || !booster->JustLoaded() || IsOff()) return 0;
  std::optional<Request> const request = ParseRequest(config);
  if (!request) return 0;
  std::promise<std::optional<Offer>> promise;
  auto future = promise.get_future();
  int status = 0;
  // The other threads go to the barrier, where they help with the second one's loops.
#pragma omp parallel num_threads(learner->Ctx()->Threads())
  if (omp_get_thread_num() == 0) {
    awaited = &promise;
    bst_ulong features = 0;
    status = XGBoosterGetNumFeature(learner, &features);
    if (std::exchange(awaited, nullptr) != nullptr) promise.set_value({});
  } else if (omp_get_thread_num() == 1) {
    Spin(future);
    if (std::optional<Offer> const offer = future.get()) Prepare(*offer, *request);
  }
  return status;
}

void OfferHeadStart(TreeBooster const& booster, xgboost::Context const* ctx) try {
  std::optional<int> const ordinal = awaited == nullptr ? std::nullopt : RequestedDevice(ctx);
  if (!ordinal || ctx->nthread == 1) return;
  Offer const offer{&booster, OpenDevice(ctx, *ordinal), ctx->nthread};
  std::exchange(awaited, nullptr)->set_value(offer);
} catch (std::exception const&) {  // NOLINT(bugprone-empty-catch): the call itself will meet it.
}

}  // namespace sapwood::plugin
