#pragma once

#include <cstdint>

#include "algorithms/search/clouds.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// As InCurveOrder. Each block of points on the curve is then put in the order of a k-d tree, whose
/// leaves have smaller boxes than pieces of a curve.
struct InKdBlocks {
  static constexpr int kSmall = 256;
  static constexpr int kLarge = 1024;

  /// Large blocks pay where they hold whole clouds, and where memory limits the gathering anyway.
  template <class T>
  static int size_for(const Clouds<T>& clouds) {
    return clouds.largest_cloud() <= kLarge || clouds.size >= 4 << 20 ? kLarge : kSmall;
  }

  template <class T>
  Scratch<Site<T>> operator()(Executor& exec, const Clouds<T>& clouds, const int32_t* order) const;
};

}  // namespace nearfield::gpu
