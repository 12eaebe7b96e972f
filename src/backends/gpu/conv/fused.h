#pragma once

// The fused convolution. A block owns a tile of outputs. Chunk by chunk, its warps gather the cells
// of those outputs into shared memory and then multiply them by the filter, so the column matrix
// never reaches device memory. Every block reads the whole filter from the L2 cache, which is why
// tiles are as tall as shared memory allows.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "backends/gpu/conv/filter_product.h"
#include "backends/gpu/conv/gather_cells.h"
#include "backends/gpu/conv/tile_rows.h"

namespace nearfield::gpu {

/// The shape of a block. A warp multiplies by up to `kWidth` strips at once, and up to two such
/// panels lie side by side. Warps that share a panel split its depth.
template <int kChannels_, int kRows_, int kWidth_, int kWarps_, int kBlocksPerSm_>
struct Tile {
  static constexpr int kChannels = kChannels_;
  static constexpr int kRows = kRows_;
  static constexpr int kWidth = kWidth_;
  static constexpr int kWarps = kWarps_;
  static constexpr int kBlocksPerSm = kBlocksPerSm_;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kSlabs = Chunk<kChannels>::kSize / kSlabDepth;
  static constexpr int kMaxStrips = 2 * kWidth;

  // In float4, and padded against bank conflicts.
  static constexpr int kCellPitch = (Chunk<kChannels>::kSize / 4) + 4;
  static constexpr int kSumPitch = (kWidth * kSlabQuads) + 1;
  static constexpr int kWorkspace = kRows * std::max(kCellPitch, kWarps* kSumPitch);
  static constexpr int kSharedBytes = (kWorkspace * sizeof(float4)) + (kWarps * sizeof(TapBatch));

  /// With what the kernel declares itself.
  static constexpr int kAllBytes = kSharedBytes + (kWarps * (sizeof(TileRows<kRows>) + 4)) + 256;

  static_assert(kRows % kWarps == 0 && kWarps % 2 == 0 && kWidth <= 2);
};

struct FusedConv {
  Taps taps;
  OutputList outputs;
  int num_rounds = 0;  ///< Tiles to a block; at most its warps.
  ConvOperands<float> operands;
  bool aligned;  ///< See `rows_are_aligned`.
  Chunking chunking;
  int num_chunks;
  const Slab* slabs = nullptr;
  int first_strip = 0;  ///< The one that `slabs` starts with.
  int panel_width = 0;  ///< In strips.
  int num_panels = 0;   ///< Per block.
};

/// A kernel may hand each row's cells to a keeper, which then has a `store`.
struct NoKeeper {};

/// One warp's part in the product of a chunk.
struct Slice {
  const Slab* slabs;  ///< Of the chunk, in the first strip of the warp's panel.
  int64_t pitch;      ///< From strip to strip.
  int first, stride;  ///< Which of the chunk's slabs are the warp's.
};

/// Multiplies the cells by the warp's slabs, and then puts its sums in their place. All warps of
/// the block call it together, each with a bit for every plane that its rows reach.
template <class Tile, int kStrips, class Products>
NF_DEVICE void multiply_cells(float4* workspace, const Slice& slice, unsigned planes, int warp) {
  using Share = typename Products::template Share<kStrips>;
  const auto load = [&](int slab) {
    return Share::template load<false>(slice.slabs + smaller(slab, Tile::kSlabs - 1), slice.pitch);
  };
  NF_SHARED(reached, unsigned[Tile::kWarps]);
  if (lane_id() == 0) reached[warp] = planes;
  int slab = slice.first;
  Share next = load(slab);
  sync_block();

  // Planes that no row reaches hold zeros: on flat ground, or past the depth of the filter.
  constexpr int kPlaneSlabs = Tile::kSlabs / Chunk<Tile::kChannels>::kPlanes;
  planes = warp_or(reached[lane_id() % Tile::kWarps]);
  const int end = (highest_bit(planes) + 1) * kPlaneSlabs;
  if (const int begin = (lowest_bit(planes)) * kPlaneSlabs; slab < begin) {
    slab += (begin - slab + slice.stride - 1) / slice.stride * slice.stride;
    next = load(slab);
  }
  typename Products::template StripSums<Tile::kRows, kStrips> sums;
#pragma unroll(Tile::kChannels >= 16 ? 2 : 1)
  for (; slab < end; slab += slice.stride) {
    const Share current = next;
    next = load(slab + slice.stride);
    sums.add(current, SharedRows{workspace + (slab * (kSlabDepth / 4)), Tile::kCellPitch});
  }
  sync_block();
  sums.store(workspace + (warp * Tile::kRows * Tile::kSumPitch), Tile::kSumPitch);
  sync_block();
}

/// A tile's results, spread over the threads four channels at a time.
template <class Tile>
class TileTotals {
 public:
  NF_DEVICE explicit TileTotals(const FusedConv& conv)
      : conv_(conv), quad_bits_(conv.panel_width == 1 ? 3 : 4) {}

  /// Adds the sums that `multiply_cells` left.
  NF_DEVICE void add(const float4* workspace, int num_slices) {
    for_owned([&](float4& total, int panel, int row, int quad) {
      const float4* sums =
          workspace + ((panel * num_slices * Tile::kRows + row) * Tile::kSumPitch) + quad;
#pragma unroll
      for (int first = 0; first < Tile::kWarps; first += Tile::kWarps / 2) {
        if (first >= num_slices) break;
#pragma unroll
        for (int s = first; s < first + (Tile::kWarps / 2); ++s)
          total += sums[s * Tile::kRows * Tile::kSumPitch];
      }
    });
  }

  NF_DEVICE void store(const int32_t* outputs, int first_strip) {
    for_owned([&](const float4& total, int panel, int row, int quad) {
      const int channel = ((first_strip + (panel * conv_.panel_width)) * kSlabWidth) + (4 * quad);
      if (outputs[row] >= 0) store_four(conv_.operands, outputs[row], channel, total);
    });
  }

 private:
  static constexpr int kOwned =
      ceil_div(Tile::kMaxStrips * kSlabQuads * Tile::kRows, Tile::kThreads);

  template <class Visit>
  NF_DEVICE void for_owned(Visit visit) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      const int at = (i * Tile::kThreads) + static_cast<int>(thread_id());
      const int line = at >> quad_bits_;
      const int panel = line < Tile::kRows ? 0 : 1;
      if (line >= conv_.num_panels * Tile::kRows) break;
      visit(totals_[i], panel, line - (panel * Tile::kRows), at - (line << quad_bits_));
    }
  }

  const FusedConv& conv_;
  int quad_bits_;  // a panel has 8 or 16 quads
  float4 totals_[kOwned] = {};
};

/// A block works through several tiles, and each of its warps looks up the outputs of one.
template <class Tile, class Products, class Keeper>
NF_DEVICE void fused_conv_kernel(Block<Tile::kThreads, Tile::kBlocksPerSm> block,
                                 const FusedConv& conv, const Keeper& keeper) {
  float4* workspace = dynamic_shared<float4>();
  NF_SHARED(tiles, TileRows<Tile::kRows>[Tile::kWarps]);
  const int warp = warp_id();
  tiles[warp].deal(conv.outputs, conv.outputs.slots(block, warp, Tile::kRows), Tile::kWarps);
  sync_block();

  TapBatch& batch = reinterpret_cast<TapBatch*>(workspace + Tile::kWorkspace)[warp];
  ArrivingTaps arriving(conv.taps, tiles[0].pairs(warp));
  const int num_slices = conv.num_panels == 1 ? Tile::kWarps : Tile::kWarps / 2;
  const int panel = warp < num_slices ? 0 : 1;
  const int block_strip = static_cast<int>(block.y) * conv.num_panels * conv.panel_width;
  const int64_t pitch = int64_t{conv.num_chunks} * Tile::kSlabs;

  for (int tile = 0; tile < conv.num_rounds; ++tile) {
    TileTotals<Tile> totals(conv);
    for (int number = 0; number < conv.num_chunks; ++number) {
      const CellGatherer<Tile::kChannels, Products> gatherer(
          Chunk<Tile::kChannels>::at(conv.chunking, number), conv.operands.features,
          conv.operands.in_channels, conv.aligned);
      const int next_tile =
          number + 1 < conv.num_chunks ? tile : smaller(tile + 1, Tile::kWarps - 1);
      unsigned planes = 0;
#pragma unroll 1
      for (int row = warp; row < Tile::kRows; row += Tile::kWarps) {
        const bool last = row + Tile::kWarps >= Tile::kRows;
        const auto next_row = [&] {
          return tiles[last ? next_tile : tile].pairs(last ? warp : row + Tile::kWarps);
        };
        float4* cells = workspace + (row * Tile::kCellPitch);
        const unsigned row_planes =
            gatherer.gather(conv.taps, tiles[tile].pairs(row), next_row, arriving, batch, cells)
                .planes;
        planes |= row_planes;
        if constexpr (!std::is_same_v<Keeper, NoKeeper>) {
          if (block.y != 0) continue;
          keeper.store(number, (((tile * block.grid.x) + block.x) * Tile::kRows) + row,
                       {tiles[tile].outputs[row], row_planes}, cells);
        }
      }

      const Slice slice{.slabs = conv.slabs + ((block_strip + (panel * conv.panel_width)) * pitch) +
                                 (number * Tile::kSlabs),
                        .pitch = pitch,
                        .first = warp - (panel * num_slices),
                        .stride = num_slices};
      if (Tile::kWidth == 1 || conv.panel_width == 1) {
        multiply_cells<Tile, 1, Products>(workspace, slice, planes, warp);
      } else {
        multiply_cells<Tile, Tile::kWidth, Products>(workspace, slice, planes, warp);
      }
      totals.add(workspace, num_slices);
      sync_block();
    }
    totals.store(tiles[tile].outputs, conv.first_strip + block_strip);
  }
}

}  // namespace nearfield::gpu
