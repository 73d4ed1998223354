#pragma once

#include "runtime/portable.h"

namespace sapwood {

/// How many of `count` rising values are at most `x`.
template <typename T, typename Index>
SAPWOOD_HOST_DEVICE Index CountAtMost(T const* values, Index count, T x) {
  Index low = 0;
  while (low < count) {
    Index const middle = low + (count - low) / 2;
    if (values[middle] <= x) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace sapwood
