#pragma once

// Resident blocks that took tiles as they come would finish up to a quarter apart, since tiles fill
// anything from one cell to all. So tiles are dealt out by falling cost. No result depends on it.

#include "backends/cuda/voxel_conv/slot_sums.cuh"

namespace nearfield::gpu {

/// The slots that share a `wgmma`, and so skip a cell together.
inline constexpr int kStripSlots = 64;

/// A table's tiles by falling cost.
struct TileOrder {
  static constexpr int kMostTiles = 8192;  ///< With more, each block's share evens out anyway.
  static constexpr int kMostStrips = 4;

  voxel::TableView table{};
  int strips = 0;            ///< Of a tile: a power of two.
  int32_t* tiles = nullptr;  ///< Null for no order.
};

/// The cells of one word of the masks that a strip fills.
__device__ inline uint32_t strip_cells(const voxel::TableView& table, int word, int64_t strip) {
  static_assert(kStripSlots == 4 * CellTable::kSlotsPerMask);
  const auto* strips = reinterpret_cast<const uint4*>(table.masks);
  const uint4 four = __ldg(strips + (word * (table.slots / kStripSlots)) + strip);
  return four.x | four.y | four.z | four.w;
}

/// A counting sort by one block, with a thread for each class of cost.
template <int kThreads>
__device__ void order_tiles(const TileOrder& job) {
  __shared__ uint32_t places[kThreads];
  __shared__ uint32_t warp_totals[kThreads / kWarpSize];
  __shared__ uint8_t classes[TileOrder::kMostTiles];
  static_assert(kThreads <= 256);
  const auto strips = static_cast<int>(job.table.slots / kStripSlots);
  const int tiles = strips / job.strips;
  places[threadIdx.x] = 0;
  __syncthreads();
  constexpr int kBatch = 8;
  for (int first = 0; first < strips; first += kBatch * kThreads) {
    // The middle word of a large kernel stands for all.
    uint32_t filled[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int strip = first + (i * kThreads) + static_cast<int>(threadIdx.x);
      filled[i] = strip_cells(job.table, (job.table.words - 1) / 2, smaller(strip, strips - 1));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int strip = first + (i * kThreads) + static_cast<int>(threadIdx.x);
      uint32_t any = filled[i];
      int rows = __popc(any);
#pragma unroll
      for (int step = 1; step < TileOrder::kMostStrips; step *= 2) {
        const uint32_t other_cells = __shfl_xor_sync(kAllLanes, any, step);
        const int other_rows = __shfl_xor_sync(kAllLanes, rows, step);
        any |= step < job.strips ? other_cells : 0;
        rows += step < job.strips ? other_rows : 0;
      }
      if (strip >= strips || (strip & (job.strips - 1)) != 0) continue;
      // Half is for the filter, which all strips wait for, and half for their rows.
      const int cost = smaller(rows + (job.strips * __popc(any)), kThreads - 1);
      classes[strip >> __popc(job.strips - 1)] = kThreads - 1 - cost;
      atomicAdd(&places[kThreads - 1 - cost], 1);
    }
  }
  __syncthreads();
  const uint32_t own = places[threadIdx.x];
  uint32_t through = warp_prefix_sum(own);
  const int warp = warp_id();
  if (lane_id() == kWarpSize - 1) warp_totals[warp] = through;
  __syncthreads();
  for (int other = 0; other < warp; ++other) through += warp_totals[other];
  places[threadIdx.x] = through - own;
  __syncthreads();
  for (int tile = static_cast<int>(threadIdx.x); tile < tiles; tile += kThreads) {
    job.tiles[atomicAdd(&places[classes[tile]], 1)] = tile;
  }
}

/// Orders the tiles in the launch that packs the filter for `wgmma`.
struct LayoutWithOrder : FragmentLayout<8> {
  TileOrder order;

  __device__ void beside() const {
    if (order.tiles != nullptr) order_tiles<kPackThreads>(order);
  }
};

}  // namespace nearfield::gpu
