#include "runtime/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "runtime/parallel.h"
#include "runtime/portable.h"

namespace sapwood::runtime {

HugePages::HugePages(void* data, std::size_t bytes)
    : data_{static_cast<char*>(data)},
      bytes_{bytes},
      lead_{reinterpret_cast<std::uintptr_t>(data) % kHugePageBytes} {}

std::size_t HugePages::Count() const { return DivideUp(lead_ + bytes_, kHugePageBytes); }

std::size_t HugePages::Start(std::size_t page) const {
  return page == 0 ? 0 : std::min(bytes_, page * kHugePageBytes - lead_);
}

void HugePages::Fault(std::size_t page) const {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.
  static auto const small_page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t const start = page == 0 ? RoundUp(lead_, small_page) - lead_ : Start(page);
  std::size_t const end = Start(page + 1);
  // An older kernel refuses, and then the first write does the same.
  if (start < end) madvise(data_ + start, end - start, kPopulateWrite);
}

void HugePages::FaultWhile(int threads, std::function<bool()> const& idle) const {
  std::atomic<std::size_t> next{0};
  ParallelFor(threads, 1, threads, [&](std::int64_t, std::int64_t) {
    for (std::size_t page = next++; page < Count(); page = next++) {
      Fault(page);
      if (!idle()) return;
    }
  });
}

}  // namespace sapwood::runtime
