#pragma once

#include "backends/cuda/conv/cell_sums.cuh"
#include "backends/cuda/conv/gradient_sums.cuh"
#include "backends/cuda/conv/strip_sums.cuh"

namespace nearfield::gpu {

/// The `Products` of gpu/conv/filter_product.h, with `mma`.
template <bool kPrecise>
struct MmaProducts {
  static constexpr bool kRowMajorSlabs = false;
  static constexpr int kMostRows = 32;

  template <int kStrips>
  using Share = SlabShare<kStrips>;
  template <int kRows, int kStrips>
  using StripSums = MmaStripSums<kRows, kStrips, kPrecise>;
  template <int kChannels>
  using CellSums = MmaCellSums<kChannels, kPrecise>;
  template <class Tile>
  using GradientSums = MmaGradientSums<Tile, kPrecise>;
};

/// Calls `run(products)`.
template <class Run>
void with_products(const ConvArgs& args, Run run) {
  args.options->allow_tf32 ? run(MmaProducts<false>{}) : run(MmaProducts<true>{});
}

}  // namespace nearfield::gpu
