#include "serve.h"

#include <optional>
#include <string>
#include <utility>

#include "collective.h"
#include "device_request.h"
#include "matrix_cache.h"
#include "sapwood/error.h"
#include "settings.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

thread_local bool in_stock_code = false;

class StockScope {
 public:
  StockScope() : outer_{std::exchange(in_stock_code, true)} {}
  ~StockScope() { in_stock_code = outer_; }
  StockScope(StockScope const&) = delete;
  StockScope& operator=(StockScope const&) = delete;

 private:
  bool outer_;
};

/// True if the engine served the call.
bool TryDevice(xgboost::Context const* ctx, Operation operation,
               std::function<void(Device const&)> const& on_device) {
  std::optional<int> const ordinal = RequestedDevice(ctx);
  if (!ordinal) {
    Count(operation, "cpu");
    return false;
  }
  try {
    Device device;
    Together(operation == Operation::kTrain ? MakePeers(ctx, false).get() : nullptr,
             [&] { device = OpenDevice(ctx, *ordinal); });
    try {
      on_device(device);
    } catch (OutOfMemory const&) {
      MatrixCache::DropAll();
      on_device(device);
    }
    Count(operation, device.backend);
    return true;
  } catch (OutOfMemory const& reason) {
    MatrixCache::DropAll();  // XGBoost's own GPU code is about to need the room.
    NoteFallback(operation, reason.what());
  } catch (Unsupported const& reason) {
    NoteFallback(operation, reason.what());
  } catch (InvalidInput const& error) {
    LOG(FATAL) << error.what();
  }
  return false;
}

}  // namespace

void Serve(xgboost::Context const* ctx, Operation operation,
           std::function<void(Device const&)> const& on_device,
           std::function<void()> const& stock) {
  if (!in_stock_code && !IsOff() && TryDevice(ctx, operation, on_device)) return;
  StockScope const scope;
  stock();
}

}  // namespace sapwood::plugin
