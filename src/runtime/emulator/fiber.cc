#include "runtime/emulator/fiber.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define SAPWOOD_LEAVE_STACK __sanitizer_start_switch_fiber
#define SAPWOOD_ARRIVE_ON_STACK __sanitizer_finish_switch_fiber
#define SAPWOOD_FORGET_STACK __asan_unpoison_memory_region
#else
#define SAPWOOD_LEAVE_STACK(saved, ...) static_cast<void>(saved)
#define SAPWOOD_ARRIVE_ON_STACK(...)
#define SAPWOOD_FORGET_STACK(...)
#endif

#if defined(__x86_64__)
// Saves the registers that a callee must keep, stores the stack pointer in *from, and returns on
// the stack at *to. It returns by a jump, because the processor would mispredict a `ret`.
extern "C" void SapwoodSwitchStack(void** from, void* const* to);
asm(R"(
  .pushsection .text
  .hidden SapwoodSwitchStack
  .globl SapwoodSwitchStack
  .type SapwoodSwitchStack, @function
SapwoodSwitchStack:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp, rax
  pop %\r
  .endr
  jmp *%rax
  .popsection
)");
#define SAPWOOD_SWITCH SapwoodSwitchStack
#else
#define SAPWOOD_SWITCH swapcontext
#endif

namespace sapwood::emulator {
namespace {

constexpr std::size_t kStackBytes = std::size_t{128} << 10;
thread_local Fiber* resumed = nullptr;

}  // namespace

Fiber::Fiber(void (*body)())
    : body_{body},
      mapping_{static_cast<char*>(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0))} {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc{};
#if defined(__x86_64__)
  // Stacks that all start at one page offset would share a few cache sets.
  std::size_t const stagger = reinterpret_cast<std::uintptr_t>(mapping_) / kStackBytes % 64 * 320;
  auto** top = reinterpret_cast<void**>(mapping_ + kStackBytes - stagger);
  top[-2] = reinterpret_cast<void*>(&Enter);
  own_ = static_cast<void*>(top - 8);
#else
  getcontext(&own_);
  own_.uc_stack.ss_sp = mapping_;
  own_.uc_stack.ss_size = kStackBytes;
  makecontext(&own_, &Enter, 0);
#endif
}

Fiber::~Fiber() {
  SAPWOOD_FORGET_STACK(mapping_, kStackBytes);
  munmap(mapping_, kStackBytes);
}

void Fiber::Enter() {
  Fiber* self = resumed;
  SAPWOOD_ARRIVE_ON_STACK(nullptr, &self->caller_stack_, &self->caller_stack_bytes_);
  self->body_();
}

void Fiber::Resume() {
  resumed = this;
  void* saved = nullptr;
  SAPWOOD_LEAVE_STACK(&saved, mapping_, kStackBytes);
  SAPWOOD_SWITCH(&caller_, &own_);
  SAPWOOD_ARRIVE_ON_STACK(saved, nullptr, nullptr);
}

void Fiber::Yield() {
  void* saved = nullptr;
  SAPWOOD_LEAVE_STACK(&saved, caller_stack_, caller_stack_bytes_);
  SAPWOOD_SWITCH(&own_, &caller_);
  SAPWOOD_ARRIVE_ON_STACK(saved, &caller_stack_, &caller_stack_bytes_);
}

}  // namespace sapwood::emulator
