// One block of device memory from which a few buffers are cut.
#pragma once

#include <cstddef>
#include <map>

namespace sapwood::runtime {

class Slab {
 public:
  /// Owns `data`, which is from `AllocateDevice`.
  Slab(void* data, std::size_t bytes) : data_{static_cast<char*>(data)}, bytes_{bytes} {}
  ~Slab();
  Slab(Slab const&) = delete;
  Slab& operator=(Slab const&) = delete;

  /// Null if it has no room.
  void* Take(std::size_t bytes);
  /// False if this is not one of its pieces.
  bool Return(void* piece);

  [[nodiscard]] bool Idle() const { return pieces_.empty(); }
  [[nodiscard]] std::size_t UnusedBytes() const;

 private:
  char* data_;
  std::size_t bytes_;
  std::map<char*, std::size_t> pieces_;
};

}  // namespace sapwood::runtime
