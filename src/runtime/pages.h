// Host memory that may never have been touched.
//
// The system clears each page on its first use, which takes a thread far longer than the bus
// takes to fill it. So many threads share that work, a huge page to each.
#pragma once

#include <cstddef>
#include <functional>

#include "sapwood/huge_page.h"

namespace sapwood::runtime {

/// Writable memory, cut at the boundaries of huge pages.
class HugePages {
 public:
  HugePages(void* data, std::size_t bytes);

  [[nodiscard]] std::size_t Count() const;
  /// The offset of a page's first byte. That of page `Count()` is the size.
  [[nodiscard]] std::size_t Start(std::size_t page) const;

  /// Has the system provide a page now. What it holds does not change.
  void Fault(std::size_t page) const;
  /// From the first page on: one for each thread, then more for as long as `idle`, which is called
  /// from all of them.
  void FaultWhile(int threads, std::function<bool()> const& idle) const;

 private:
  char* data_;
  std::size_t bytes_;
  std::size_t lead_;  ///< Of the first huge page, before `data_`.
};

}  // namespace sapwood::runtime
