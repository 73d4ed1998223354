// `std::vector::resize` has one thread write zeros over a result that the device then overwrites.
// For 200 MB that takes 60 ms, and a whole call with such a result 19. XGBoost's interface wants a
// vector, and only libstdc++'s own members offer a way around the zeros.
#pragma once

#include <cstddef>
#include <vector>

namespace sapwood::plugin {

/// Within the capacity.
inline void ResizeUnfilled(std::vector<float>* values, std::size_t size) {
#if defined(__GLIBCXX__) && !defined(_GLIBCXX_DEBUG) && !defined(_GLIBCXX_SANITIZE_VECTOR)
  using Base = std::_Vector_base<float, std::allocator<float>>;
  // NOLINTNEXTLINE(google-readability-casting): no other cast reaches a protected base.
  ((Base*)values)->_M_impl._M_finish = values->data() + size;
#else
  values->resize(size);
#endif
}

}  // namespace sapwood::plugin
