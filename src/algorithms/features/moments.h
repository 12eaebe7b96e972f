#pragma once

// All that the features need to know of a neighbourhood: sums over its points' offsets from a place
// within it. Offsets are as small as the neighbourhood, wherever it lies.

#include <array>
#include <cstdint>

#include "algorithms/search/clouds.h"
#include "algorithms/search/metric.h"

namespace nearfield {

/// The sums of x, y, z, xx, yy, zz, xy, xz and yz.
inline constexpr int kNumSums = 9;

/// Has no constructor, so that it can live in scratch memory. `{}` is the empty neighbourhood.
template <class T>
struct Moments {
  std::array<T, kNumSums> sums;
  T farthest;  ///< The largest squared distance from the query.
  int32_t count;
};

/// Adds up long neighbourhoods in blocks, which keeps the rounding error small.
template <class T>
class MomentSum {
 public:
  NF_INLINE void add(T x, T y, T z) {
    const std::array<T, kNumSums> terms{x, y, z, x * x, y * y, z * z, x * y, x * z, y * z};
    for (int i = 0; i < kNumSums; ++i) block_[i] += terms[i];
    if (++total_.count % kBlock == 0) end_block();
  }

  [[nodiscard]] NF_INLINE Moments<T> finish(T farthest) {
    end_block();
    total_.farthest = farthest;
    return total_;
  }

 private:
  static constexpr int32_t kBlock = 256;

  NF_INLINE void end_block() {
    for (int i = 0; i < kNumSums; ++i) total_.sums[i] += block_[i];
    block_ = {};
  }

  Moments<T> total_{};
  std::array<T, kNumSums> block_{};
};

/// Of the first `size` points of a kNN row, which comes nearest first. Offsets are from the nearest
/// point, since the query may be far from all of them.
template <class T, class Index>
NF_INLINE Moments<T> moments_of_row(const T* points, const Site<T>& query, const Index* row,
                                    int64_t size) {
  if (size == 0) return {};
  const auto point = [&](int64_t at) { return points + (int64_t{3} * row[at]); };
  const T* nearest = point(0);
  MomentSum<T> sum;
  for (int64_t at = 0; at < size; ++at) {
    const T* p = point(at);
    sum.add(p[0] - nearest[0], p[1] - nearest[1], p[2] - nearest[2]);
  }
  const T* last = point(size - 1);
  return sum.finish(
      distance_of(Metric::l2, last[0] - query.x, last[1] - query.y, last[2] - query.z));
}

}  // namespace nearfield
