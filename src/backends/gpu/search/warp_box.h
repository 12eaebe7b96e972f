#pragma once

#include "algorithms/search/box.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The bounds of all lanes' boxes. `first` stays each lane's own.
template <class T>
NF_DEVICE Box<T> warp_union(Box<T> box) {
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    box.low[axis] = warp_reduce(box.low[axis], [](T a, T b) { return smaller(a, b); });
    box.high[axis] = warp_reduce(box.high[axis], [](T a, T b) { return larger(a, b); });
  }
  return box;
}

}  // namespace nearfield::gpu
