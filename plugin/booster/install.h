// Enters the plugin in XGBoost's registries.
#pragma once

#include "plugin/internals/version.h"

namespace sapwood::plugin {

/// Each version's folder defines this.
void RegisterBoosters();

/// Models and configs name their booster, so ours take the stock names.
inline auto& MakerOf(char const* name) {
  using Registered = xgboost::GradientBoosterReg;
  return const_cast<Registered*>(dmlc::Registry<Registered>::Find(name))->body;
}

/// Puts a `Wrapper` around each of XGBoost's boosters of that name.
template <typename Wrapper>
void Wrap(char const* name) {
  MakerOf(name) = [stock = MakerOf(name)](ModelShape const* shape, xgboost::Context const* ctx) {
    return new Wrapper{ctx, stock(shape, ctx)};
  };
}

inline constexpr char const* kDescription = "Runs on Sapwood's kernels where the device is a GPU.";

}  // namespace sapwood::plugin
