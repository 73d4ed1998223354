// Cooperative threads.
//
// A library would do, but none comes from PyPI, where a wheel's build gets its requirements, and
// swapcontext makes a system call per switch, which is thirty times slower. It serves only where
// there is no switch written for the processor.
#pragma once

#include <cstddef>

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

namespace sapwood::emulator {

class Fiber {
 public:
  /// `body` runs at the first `Resume` and must never return.
  explicit Fiber(void (*body)());
  ~Fiber();
  Fiber(Fiber const&) = delete;
  Fiber& operator=(Fiber const&) = delete;

  /// Runs the fiber until it calls `Yield`.
  void Resume();
  void Yield();

 private:
  static void Enter();

  void (*body_)();
  char* mapping_;
  void const* caller_stack_{nullptr};
  std::size_t caller_stack_bytes_{0};
#if defined(__x86_64__)
  void* own_{nullptr};
  void* caller_{nullptr};
#else
  ucontext_t own_{};
  ucontext_t caller_{};
#endif
};

}  // namespace sapwood::emulator
