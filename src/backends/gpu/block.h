#pragma once

// How a kernel is launched. This folder uses CUDA's words: a block of threads is a SYCL work-group,
// a warp is a sub-group of 32 lanes, and shared memory is local memory.

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield::gpu {

inline constexpr int kWarpSize = 32;

struct Extent {
  unsigned x, y, z;

  NF_INLINE Extent(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

/// Where a block lies among those of its launch.
struct BlockPlace {
  unsigned x, y, z;
  Extent grid;
};

/// A kernel is a function that takes this first, and `kernel<function>()` is what executors launch.
/// It has up to `kThreads` threads. CUDA leaves it few enough registers for `kResident` blocks to
/// share a processor.
template <int kThreads, int kResident = 0>
struct Block : BlockPlace {};

struct LaunchShape {
  Extent blocks;
  int threads;
  int shared_bytes = 0;  ///< For `dynamic_shared`.
  /// The most steps, such as tests of a pair, that a block may take. An executor
  /// that limits the time of a launch runs the blocks in slices by it.
  double block_steps = 0;
};

/// So many multiply-adds of a matrix product take about as long as one step.
inline constexpr double kProductsPerStep = 16;

inline unsigned blocks_for(int64_t items, int64_t per_block) {
  return static_cast<unsigned>(ceil_div(items, per_block));
}

}  // namespace nearfield::gpu
