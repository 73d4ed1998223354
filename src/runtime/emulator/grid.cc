#include "runtime/emulator/grid.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "runtime/emulator/fiber.h"

namespace sapwood::emulator {
namespace {

enum class Stop : std::uint8_t { kWave, kBlock, kEnd };

struct Thread {
  explicit Thread(void (*body)()) : fiber{body} {}
  Fiber fiber;
  Stop stop{Stop::kEnd};
};

struct Scheduler {
  std::vector<std::unique_ptr<Thread>> threads;
  Thread* running{nullptr};
  std::function<void()> const* kernel{nullptr};
  /// Two sets, because a lane posts its next value while others still read the last.
  Mailbox mail[2][64]{};
  int mail_set{0};
  std::minstd_rand random;
};

/// A plain pointer is cheaper to reach than a thread-local object with a constructor.
thread_local Scheduler* scheduler = nullptr;

void Pause(Stop stop) {
  Thread* self = scheduler->running;
  self->stop = stop;
  self->fiber.Yield();
}

[[noreturn]] void RunKernels() {
  for (;;) {
    (*scheduler->kernel)();
    Pause(Stop::kEnd);
  }
}

/// Runs a wave up to its next block barrier, or its end.
Stop RunWave(int wave) {
  Scheduler& s = *scheduler;
  int const size = place.wave_size;
  int const scramble = static_cast<int>(s.random() >> 8) & (size - 1);
  for (;;) {
    unsigned stops = 0;
    for (int lane = 0; lane < size; ++lane) {
      place.thread = wave * size + (lane ^ scramble);
      s.running = s.threads[place.thread].get();
      s.running->fiber.Resume();
      stops |= 1U << static_cast<int>(s.running->stop);
    }
    if ((stops & (stops - 1)) != 0) {
      s.threads.clear();  // They are stranded inside the kernel.
      throw std::logic_error{"the lanes of a wave stopped at different barriers"};
    }
    if (s.running->stop != Stop::kWave) return s.running->stop;
    s.mail_set ^= 1;
  }
}

void RunBlock(std::vector<int>* waves) {
  waves->resize(place.block_size / place.wave_size);
  std::iota(waves->begin(), waves->end(), 0);
  while (!waves->empty()) {
    std::shuffle(waves->begin(), waves->end(), scheduler->random);
    std::size_t waiting = 0;
    for (int const wave : *waves) {
      if (RunWave(wave) == Stop::kBlock) (*waves)[waiting++] = wave;
    }
    waves->resize(waiting);
  }
}

}  // namespace

void RunGrid(std::function<void()> const& kernel, unsigned blocks, int threads,
             std::size_t shared_bytes) {
  if (threads <= 0 || threads > 1024 || threads % WaveSize() != 0) {
    throw std::logic_error{"a block must be whole waves, and at most 1024 threads"};
  }
  thread_local Scheduler own;
  scheduler = &own;
  own.kernel = &kernel;
  while (own.threads.size() < static_cast<std::size_t>(threads)) {
    own.threads.push_back(std::make_unique<Thread>(&RunKernels));
  }
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0U);
  std::shuffle(order.begin(), order.end(), own.random);
  // Exactly the size asked for, so that AddressSanitizer sees an overrun.
  std::vector<unsigned char> shared(shared_bytes);
  std::vector<int> waves;
  for (unsigned const block : order) {
    std::fill(shared.begin(), shared.end(), 0xfb);
    place = {0, threads, WaveSize(), block, blocks, shared.data()};
    RunBlock(&waves);
  }
}

void WaitForBlock() { Pause(Stop::kBlock); }

Mailbox const* Exchange(void const* value, std::size_t bytes) {
  Mailbox* mail = scheduler->mail[scheduler->mail_set];
  std::memcpy(mail[place.thread & (place.wave_size - 1)].bytes, value, bytes);
  Pause(Stop::kWave);
  return mail;
}

}  // namespace sapwood::emulator
