#include "plugin/internals/layout_check.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <string>

#include "data/cat_container.h"
#include "data/gradient_index.h"
#include "plugin/internals/private_member.h"
#include "plugin/internals/version.h"

namespace sapwood::plugin {

using dmlc::parameter::FieldAccessEntry;
SAPWOOD_EXPOSE(FieldOffset, FieldAccessEntry, std::ptrdiff_t, offset_);
SAPWOOD_EXPOSE(BoosterMonitor, xgboost::gbm::GBTree, xgboost::common::Monitor, monitor_);
SAPWOOD_EXPOSE(MonitorLabel, xgboost::common::Monitor, std::string, label_);

namespace {

/// Whether the host's constructor writes up to the end of what we take for a `T`, and no further.
/// It leaves the last `unset` bytes alone.
template <typename T>
bool EndsAlike(std::size_t unset = 0) {
  constexpr unsigned char kUntouched = 0xA5;
  alignas(T) std::array<unsigned char, sizeof(T) + 4096> room{};
  room.fill(kUntouched);
  // The compiler must not know that the bytes become an object, or it may drop the filling.
  unsigned char* const volatile bytes = room.data();
  T* const object = new (bytes) T;
  auto const written = [&](std::size_t begin, std::size_t end) {
    return std::any_of(bytes + begin, bytes + end, [](auto byte) { return byte != kUntouched; });
  };
  std::size_t const end = sizeof(T) - unset;
  if (!written(end - alignof(T), end) || written(sizeof(T), room.size())) return false;
  object->~T();
  return true;
}

/// Whether the host has the parameters that the headers declare, at the same places. One that the
/// plugin does not know would be silently ignored.
template <typename Parameters>
bool DeclaredAlike() {
  using dmlc::parameter::ParamManager;
  auto const fields = [](ParamManager const& manager) {
    std::map<std::string, std::ptrdiff_t> offsets;
    for (dmlc::ParamFieldInfo const& field : manager.GetFieldInfo()) {
      offsets[field.name] = manager.Find(field.name)->*MemberOf(FieldOffset{});
    }
    return offsets;
  };
  return fields(*Parameters::__MANAGER__()) ==
         fields(dmlc::parameter::ParamManagerSingleton<Parameters>{""}.manager);
}

/// The booster's last member holds its name, in a string short enough to lie within it.
bool BoosterEndsAlike() {
  xgboost::Context const ctx;
  ModelShape const shape;
  std::unique_ptr<xgboost::GradientBooster> const booster{
      xgboost::GradientBooster::Create("gbtree", &ctx, &shape)};
  auto const& monitor = static_cast<xgboost::gbm::GBTree&>(*booster).*MemberOf(BoosterMonitor{});
  std::string const& label = monitor.*MemberOf(MonitorLabel{});
  auto const distance =
      reinterpret_cast<std::uintptr_t>(label.data()) - reinterpret_cast<std::uintptr_t>(&label);
  return distance < sizeof(std::string) && label == "GBTree";
}

}  // namespace

char const* FindMismatch() {
  namespace gbm = xgboost::gbm;
  if (!EndsAlike<xgboost::Context>() || !DeclaredAlike<xgboost::Context>()) return "Context";
  if (!EndsAlike<xgboost::CatContainer>()) return "CatContainer";
  if (!EndsAlike<xgboost::MetaInfo>()) return "MetaInfo";
  if (!EndsAlike<xgboost::GHistIndexMatrix>(sizeof(void*))) return "GHistIndexMatrix";
  if (!DeclaredAlike<xgboost::tree::TrainParam>() || !DeclaredAlike<gbm::GBTreeTrainParam>() ||
      !DeclaredAlike<gbm::DartTrainParam>() || !DeclaredAlike<gbm::GBTreeModelParam>()) {
    return "training parameters";
  }
  return BoosterEndsAlike() ? nullptr : "GBTree";
}

}  // namespace sapwood::plugin
