#pragma once

#include <stdexcept>

namespace sapwood {

/// The engine cannot serve this call, though other code may. The message names the reason.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Device memory ran out. The call may succeed once caches are dropped.
class OutOfMemory : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

/// No code could serve this call: the model or the request is at fault.
class InvalidInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sapwood
