#pragma once

#include <stdexcept>

namespace sapwood::load {

/// The plugin cannot enter this host. The message has the cause and the fix, and completes the
/// sentence "Sapwood is off, because ...".
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The fix for a host that is damaged, or was built in some other way.
inline constexpr char const* kUseAnOfficialBuild =
    " Install an official build with `pip install --force-reinstall "
    "xgboost==" SAPWOOD_XGBOOST_VERSION "`, or conda-forge's.";

}  // namespace sapwood::load
