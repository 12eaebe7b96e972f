#pragma once

#include <cstdint>

#include "algorithms/index_array.h"
#include "backends/gpu/conv/chunk.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The outputs of a convolution in the order in which tiles take them.
struct OutputList {
  const int32_t* order;  ///< Null for their own order.
  int32_t size;
  const int64_t* splits;
  int64_t num_pairs;
  int32_t skipped = 0;  ///< The `size` outputs are those after so many.

  /// Which of them go into one of this block's tiles. The blocks take a full tile each, round after
  /// round, and share evenly what is left for the last.
  [[nodiscard]] NF_DEVICE Range slots(const BlockPlace& block, int round, int tile_rows) const {
    const int64_t first = int64_t{round} * block.grid.x * tile_rows;
    const auto left = static_cast<uint32_t>(larger<int64_t>(size - first, 0));
    const int64_t rows = smaller<uint32_t>((left + block.grid.x - 1) / block.grid.x, tile_rows);
    return {first + (block.x * rows), first + smaller<int64_t>((block.x + 1) * rows, left)};
  }
};

/// What a chunk of an average output costs, with `outs` output channels.
template <int kChannels>
double row_steps(const OutputList& list, int outs) {
  const double pairs = static_cast<double>(list.num_pairs) / (list.skipped + list.size);
  return Chunk<kChannels>::kSize * (pairs + outs) / kProductsPerStep;
}

/// A tile's outputs, in shared memory. Of W warps, warp w gathers the rows w, w + W and so on.
template <int kRows>
struct TileRows {
  static_assert(kRows <= kWarpSize);

  int32_t outputs[kRows];  ///< -1 past the last.
  int64_t begins[kRows];
  int64_t ends[kRows];

  [[nodiscard]] NF_DEVICE Range pairs(int row) const { return {begins[row], ends[row]}; }

  /// Takes the outputs at `slots`, and deals them out by length, back and forth, so that
  /// the warps finish together. One warp calls it.
  NF_DEVICE void deal(const OutputList& list, Range slots, int num_warps) {
    const int64_t slot = slots.begin + lane_id();
    int32_t output = -1;
    if (slot < slots.end) {
      const auto at = static_cast<int32_t>(list.skipped + slot);
      output = list.order != nullptr ? list.order[at] : at;
    }
    const Range own = output < 0 ? Range{} : split_range(list.splits, output, list.num_pairs);
    const int key = (static_cast<int>(smaller<int64_t>(own.size(), 1 << 20)) * kRows) + lane_id();
    int rank = 0;
#pragma unroll
    for (int other = 0; other < kRows; ++other) rank += shuffle(key, other) < key ? 1 : 0;
    if (lane_id() >= kRows) return;
    const int round = rank / num_warps;
    const int row = round % 2 == 0 ? rank : ((2 * round + 1) * num_warps) - 1 - rank;
    outputs[row] = output;
    begins[row] = own.begin;
    ends[row] = own.end;
  }
};

}  // namespace nearfield::gpu
