#include "plugin/internals/device_request.h"

#include <charconv>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/cuda_rt_utils.h"
#include "dispatch/backends.h"
#include "dispatch/settings.h"
#include "plugin/internals/private_member.h"

namespace sapwood::plugin {

using dispatch::DeviceSetting;
using dispatch::IsOff;
using dmlc::parameter::FieldAccessEntry;
using EntryMap = std::map<std::string, FieldAccessEntry*>;
SAPWOOD_EXPOSE(ParameterEntries, dmlc::parameter::ParamManager, EntryMap, entry_map_);

namespace {

/// By the address of the context. A new context always sets its device or takes the default, which
/// replaces whatever an earlier one left at that address.
class Requests {
 public:
  static Requests& Get() {
    static auto& requests = *new Requests;
    return requests;
  }

  void Set(void const* ctx, std::optional<int> ordinal) {
    std::lock_guard const lock{mutex_};
    if (ordinal) {
      ordinals_[ctx] = *ordinal;
    } else {
      ordinals_.erase(ctx);
    }
  }

  std::optional<int> Find(void const* ctx) {
    std::lock_guard const lock{mutex_};
    auto const found = ordinals_.find(ctx);
    return found == ordinals_.end() ? std::nullopt : std::optional{found->second};
  }

 private:
  std::mutex mutex_;
  std::unordered_map<void const*, int> ordinals_;
};

std::optional<int> ParseGpu(std::string_view text) {
  std::string_view const kind = text.substr(0, text.find(':'));
  if (kind != "cuda" && kind != "gpu" && kind != "hip") return {};
  if (kind == text) return 0;
  text.remove_prefix(kind.size() + 1);
  std::int16_t ordinal = -1;
  auto const parsed = std::from_chars(text.begin(), text.end(), ordinal);
  return parsed.ptr == text.end() && ordinal >= 0 ? std::optional<int>{ordinal} : std::nullopt;
}

std::string CudaName(int ordinal) { return "cuda:" + std::to_string(ordinal); }

class DeviceEntry : public FieldAccessEntry {
 public:
  explicit DeviceEntry(FieldAccessEntry const* stock) : stock_{stock} { has_default_ = true; }

  void SetDefault(void* head) const override {
    stock_->SetDefault(head);
    std::optional<int> const ordinal = IsOff() ? std::nullopt : ParseGpu(DeviceSetting());
    Requests::Get().Set(head, ordinal);
    if (!ordinal && !IsOff() && DeviceSetting() != "cpu") {
      LOG(FATAL) << "SAPWOOD_DEVICE is `" << DeviceSetting()
                 << "`. Set it to cpu, cuda, gpu or hip, with an optional `:<ordinal>`.";
    }
  }

  void Set(void* head, std::string const& value) const override {
    std::optional<int> const ordinal = IsOff() ? std::nullopt : ParseGpu(value);
    if (!ordinal) {
      Requests::Get().Set(head, {});
      stock_->Set(head, value);
    } else if (xgboost::curt::AllVisibleGPUs() > 0) {
      Requests::Get().Set(head, {});
      stock_->Set(head, CudaName(*ordinal));
    } else {
      Requests::Get().Set(head, ordinal);
      stock_->Set(head, "cpu");
    }
  }

  [[nodiscard]] std::string GetStringValue(void* head) const override {
    std::optional<int> const ordinal = Requests::Get().Find(head);
    return ordinal && !IsOff() && dispatch::HasDevices() ? CudaName(*ordinal)
                                                         : stock_->GetStringValue(head);
  }

  [[nodiscard]] dmlc::ParamFieldInfo GetFieldInfo() const override {
    return stock_->GetFieldInfo();
  }

 protected:
  void PrintDefaultValueString(std::ostream& os) const override { os << "'cpu'"; }

 private:
  FieldAccessEntry const* stock_;
};

}  // namespace

void WatchDeviceParameter() {
  FieldAccessEntry*& entry =
      (xgboost::Context::__MANAGER__()->*MemberOf(ParameterEntries{})).at("device");
  static auto* const wrapper = new DeviceEntry{entry};
  entry = wrapper;
}

std::optional<int> RequestedDevice(xgboost::Context const* ctx) {
  if (IsOff()) return {};
  return ctx->IsCUDA() ? std::optional<int>{ctx->Ordinal()} : Requests::Get().Find(ctx);
}

void KeepRequest(xgboost::Context const* ctx, int ordinal) {
  if (!ctx->IsCUDA()) Requests::Get().Set(ctx, ordinal);
}

}  // namespace sapwood::plugin
