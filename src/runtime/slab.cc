#include "runtime/slab.h"

#include "runtime/device.h"
#include "runtime/portable.h"

namespace sapwood::runtime {
namespace {

/// That of the vendors' allocators.
constexpr std::size_t kPieceAlignment = 256;
/// Keeps the search for a gap short.
constexpr std::size_t kMostPieces = 64;

}  // namespace

Slab::~Slab() { FreeDevice(data_); }

void* Slab::Take(std::size_t bytes) {
  if (pieces_.size() == kMostPieces) return nullptr;
  std::size_t start = 0;
  for (auto const& [piece, size] : pieces_) {
    auto const offset = static_cast<std::size_t>(piece - data_);
    if (bytes <= offset - start) break;
    start = RoundUp(offset + size, kPieceAlignment);
  }
  if (start > bytes_ || bytes > bytes_ - start) return nullptr;
  pieces_.emplace(data_ + start, bytes);
  return data_ + start;
}

bool Slab::Return(void* piece) { return pieces_.erase(static_cast<char*>(piece)) != 0; }

std::size_t Slab::UnusedBytes() const {
  std::size_t bytes = bytes_;
  for (auto const& piece : pieces_) bytes -= piece.second;
  return bytes;
}

}  // namespace sapwood::runtime
