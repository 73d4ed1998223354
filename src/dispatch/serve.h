// The one policy that chooses, for each call, between the engine and XGBoost's own code.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "dispatch/backends.h"
#include "dispatch/ledger.h"
#include "sapwood/peers.h"

namespace sapwood::dispatch {

/// It may be tried twice, so when it throws `Unsupported` it must have changed nothing.
using OnDevice = std::function<void(Device const&)>;

/// Runs `work`, again after dropping idle caches if memory runs out. Returns why the device could
/// not, or nothing. It neither counts nor warns, so alone it suits only a shortcut, whose caller
/// goes on to `Serve` or counts `kByXGBoost`. With `peers`, all of them open a device or none does.
std::optional<std::string> Attempt(DeviceRequest const& request, OnDevice const& work,
                                   Peers* peers = nullptr);

class FallbackRefused : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Lets a call go to XGBoost: warns, or throws `FallbackRefused`, as SAPWOOD_FALLBACK says.
void AllowFallback(Operation operation, std::string const& reason, Warn warn);

/// Runs `on_device` if there is a request, and otherwise or on a fallback `stock`, and counts the
/// call. Whatever `stock` calls goes straight to XGBoost too, and is not counted again.
void Serve(Operation operation, std::optional<DeviceRequest> const& request, Peers* peers,
           OnDevice const& on_device, std::function<void()> const& stock);

}  // namespace sapwood::dispatch
