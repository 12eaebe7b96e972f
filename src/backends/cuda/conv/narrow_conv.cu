// The fused convolution of gpu/conv/fused.h for 16-bit floats. Cells of half the size make a tile
// twice as tall, so that the filter, itself half the size, comes from the L2 cache a quarter as
// often.

#include <algorithm>
#include <optional>

#include "backends/cuda/conv/kernels.h"
#include "backends/cuda/conv/narrow_gradient.cuh"
#include "backends/gpu/conv/pair_setup.h"
#include "backends/gpu/conv/tile_rows.h"

namespace nearfield::gpu {
namespace {

constexpr int kWarps = 16;
constexpr int kThreads = kWarps * kWarpSize;
/// The filter is packed in slabs of 32 cells by a strip of 32 output channels.
constexpr int kSlabOctets = 4;
constexpr int kSlabs = kChunkOctets / kSlabOctets;
constexpr int kStripQuads = 8;
/// The tiles of a block. With more, one that has long rows would hold up the rest.
constexpr int kMostRounds = 8;

/// For each half of the depth and of the columns, what `multiply_halves` takes on the left.
struct NarrowSlab {
  uint4 quarters[4][kWarpSize];
};

struct NarrowConv {
  Taps taps;
  OutputList outputs;
  int num_rounds;  ///< Tiles to a block.
  const uint16_t* features;
  const float* normalizers;  ///< May be null.
  uint16_t* out;             ///< Null if only the cells are wanted.
  int in_channels, out_channels;
  Chunking chunking;
  int num_chunks;
  const NarrowSlab* slabs;  ///< [strips, chunks, kSlabs]
  int first_strip;          ///< The one that they start with.
  int block_strips;         ///< 1 or 2. The warps that share one split its depth.
  KeptNarrowCells kept;
};

template <int kRows>
struct NarrowTile {
  // In 16 bytes, and padded against bank conflicts.
  static constexpr int kCellPitch = kChunkOctets + 4;
  static constexpr int kSumPitch = kStripQuads + 1;
  static_assert(kWarps * kSumPitch <= kCellPitch);

  /// The cells, and then the warps' sums.
  uint4 workspace[kRows * kCellPitch];
  TapBatch batches[kWarps];
  /// This round's and the next. Half of the warps share the rows of each half.
  TileRows<kRows / 2> rows[2][2];
  unsigned planes[kWarps];
  float scales[kRows];  ///< Of the cells, in float16.
};

/// Multiplies the cells by the warp's slabs, and then puts its sums in their place.
template <Factors kFactors, int kRows>
__device__ void multiply_cells(NarrowTile<kRows>& tile, const NarrowSlab* slabs, int first,
                               int stride, int warp) {
  struct Share {
    uint4 quarters[4];
  };
  const auto load = [&](int slab) {
    Share share;
#pragma unroll
    for (int q = 0; q < 4; ++q)
      share.quarters[q] = load_uncached(&slabs[smaller(slab, kSlabs - 1)].quarters[q][lane_id()]);
    return share;
  };
  Share ahead[2]{load(first), load(first + stride)};
  sync_block();

  // Planes that no row reaches hold zeros: on flat ground, or past the depth of the filter.
  constexpr int kPlaneSlabs = kSlabs / NarrowChunk::kPlanes;
  const unsigned planes = warp_or(tile.planes[lane_id() % kWarps]);
  const int end = (highest_bit(planes) + 1) * kPlaneSlabs;
  if (const int begin = lowest_bit(planes) * kPlaneSlabs; begin > 0) {
    first += begin;
    ahead[0] = load(first);
    ahead[1] = load(first + stride);
  }
  float4 sums[kRows / 8][2] = {};
  const uint4* cells = tile.workspace + (quad_id() * tile.kCellPitch) + quad_lane();
#pragma unroll 1
  for (int slab = first; slab < end;) {
#pragma unroll
    for (Share& share : ahead) {
      if (slab >= end) break;
#pragma unroll
      for (int group = 0; group < kRows / 8; ++group) {
        const uint4 own = cells[(8 * group * tile.kCellPitch) + (slab * kSlabOctets)];
#pragma unroll
        for (int q = 0; q < 4; ++q) {
          multiply_halves<kFactors>(sums[group][q % 2], share.quarters[q], q < 2 ? own.x : own.z,
                                    q < 2 ? own.y : own.w);
        }
      }
      slab += stride;
      if (slab + stride < end) share = load(slab + stride);
    }
  }
  sync_block();
  auto* to =
      reinterpret_cast<float4*>(tile.workspace) + (warp * kRows * tile.kSumPitch) + quad_id();
#pragma unroll
  for (int group = 0; group < kRows / 8; ++group) {
    const auto& [left, right] = sums[group];
    const int row = (8 * group) + (2 * quad_lane());
    to[row * tile.kSumPitch] = {left.x, left.z, right.x, right.z};
    to[(row + 1) * tile.kSumPitch] = {left.y, left.w, right.y, right.w};
  }
  sync_block();
}

/// A tile's results, spread over the threads four channels at a time.
template <Factors kFactors, int kRows>
class NarrowTotals {
 public:
  __device__ explicit NarrowTotals(const NarrowConv& conv) : conv_(conv) {}

  __device__ void add(const NarrowTile<kRows>& tile, int num_slices) {
    for_owned([&](float4& total, int strip, int row, int quad) {
      const auto* sums = reinterpret_cast<const float4*>(tile.workspace) +
                         ((strip * num_slices * kRows + row) * tile.kSumPitch) + quad;
      float4 part{};
#pragma unroll 8
      for (int s = 0; s < num_slices; ++s) part += sums[s * kRows * tile.kSumPitch];
      const float by = kFactors == Factors::float16 ? tile.scales[row] : 1;
      total += {part.x * by, part.y * by, part.z * by, part.w * by};
    });
  }

  __device__ void store(const TileRows<kRows / 2> (&rows)[2], int first_strip) {
    for_owned([&](const float4& total, int strip, int row, int quad) {
      const int64_t output = rows[row / (kRows / 2)].outputs[row % (kRows / 2)];
      const int channel = 4 * (((first_strip + strip) * kStripQuads) + quad);
      if (output < 0 || channel >= conv_.out_channels) return;
      const float by = conv_.normalizers != nullptr ? conv_.normalizers[output] : 1;
      *reinterpret_cast<uint2*>(conv_.out + (output * conv_.out_channels) + channel) = {
          two_halves<kFactors>(total.x / by, total.y / by),
          two_halves<kFactors>(total.z / by, total.w / by)};
    });
  }

 private:
  static constexpr int kOwned = ceil_div(2 * kStripQuads * kRows, kThreads);

  template <class Visit>
  __device__ void for_owned(Visit visit) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      const int at = (i * kThreads) + static_cast<int>(thread_id());
      const int line = at / kStripQuads;
      if (line >= conv_.block_strips * kRows) break;
      visit(totals_[i], line / kRows, line % kRows, at % kStripQuads);
    }
  }

  const NarrowConv& conv_;
  float4 totals_[kOwned] = {};
};

template <Factors kFactors, int kRows, bool kKeeps>
__device__ void narrow_conv_kernel(Block<kThreads, 1> block, const NarrowConv& conv) {
  constexpr int kHalf = kRows / 2;
  constexpr int kTeam = kWarps / 2;
  auto& tile = *dynamic_shared<NarrowTile<kRows>>();
  const int warp = warp_id();
  const int half = warp / kTeam;
  const int member = warp % kTeam;
  const auto deal = [&](int round) {
    const Range slots = conv.outputs.slots(block, round, kRows);
    const int64_t middle = slots.begin + (slots.size() / 2);
    const Range own = half == 0 ? Range{slots.begin, middle} : Range{middle, slots.end};
    if (member == 0) tile.rows[round % 2][half].deal(conv.outputs, own, kTeam);
  };
  deal(0);
  sync_block();

  ArrivingTaps arriving(conv.taps, tile.rows[0][half].pairs(member));
  const int num_slices = conv.block_strips == 1 ? kWarps : kTeam;
  const int block_strip = static_cast<int>(block.y) * conv.block_strips;
  const int strip = conv.block_strips == 1 ? 0 : half;
  for (int round = 0; round < conv.num_rounds; ++round) {
    deal(round + 1);
    sync_block();
    const TileRows<kHalf>& rows = tile.rows[round % 2][half];
    NarrowTotals<kFactors, kRows> totals(conv);
    for (int number = 0; number < conv.num_chunks; ++number) {
      const NarrowGatherer<kFactors> gatherer(NarrowChunk::at(conv.chunking, number), conv.features,
                                              conv.in_channels);
      const auto& next_rows = tile.rows[(round + (number + 1 < conv.num_chunks ? 0 : 1)) % 2][half];
      unsigned all_planes = 0;
#pragma unroll 1
      for (int row = member; row < kHalf; row += kTeam) {
        const auto next_row = [&] {
          return row + kTeam < kHalf ? rows.pairs(row + kTeam) : next_rows.pairs(member);
        };
        const int own = (half * kHalf) + row;
        const int64_t place =
            (number * conv.kept.capacity) + (((round * block.grid.x) + block.x) * kRows) + own;
        const bool keeps = kKeeps && block.y == 0;
        const auto keep = [&](NarrowRow found, int octet, const uint4& values) {
          if (keeps && ((found.planes >> (octet / kPlaneOctets)) & 1U) != 0)
            store_once(conv.kept.cells + (place * kChunkOctets) + octet, values);
        };
        const NarrowRow found =
            gatherer.gather(conv.taps, rows.pairs(row), next_row, arriving, tile.batches[warp],
                            tile.workspace + (own * tile.kCellPitch), keep);
        if (keeps && lane_id() == 0) conv.kept.rows[place] = {rows.outputs[row], found};
        if (kFactors == Factors::float16 && lane_id() == 0)
          tile.scales[own] = power_of_two(found.exponent);
        all_planes |= found.planes;
      }
      if (kKeeps && conv.out == nullptr) continue;
      if (lane_id() == 0) tile.planes[warp] = all_planes;
      const int64_t slab = ((int64_t{block_strip + strip} * conv.num_chunks) + number) * kSlabs;
      multiply_cells<kFactors>(tile, conv.slabs + slab, warp % num_slices, num_slices, warp);
      totals.add(tile, num_slices);
      sync_block();
    }
    if (conv.out != nullptr) totals.store(tile.rows[round % 2], conv.first_strip + block_strip);
    sync_block();
  }
}

template <Factors kFactors>
void pack_filter(Executor& exec, const NarrowConv& conv, const float* filters, NarrowSlab* slabs,
                 int64_t num_strips) {
  auto* packed = reinterpret_cast<uint4*>(slabs);
  exec.for_each(
      "pack_narrow_slabs", num_strips * conv.num_chunks * kSlabs * 4 * kWarpSize,
      [=] __device__(int64_t i) {
        const auto lane = static_cast<int>(i % kWarpSize);
        const auto quarter = static_cast<int>(i / kWarpSize % 4);
        const int64_t slab = i / (4 * kWarpSize);
        const auto chunk =
            NarrowChunk::at(conv.chunking, static_cast<int>(slab / kSlabs % conv.num_chunks));
        const int64_t strip = conv.first_strip + (slab / kSlabs / conv.num_chunks);
        const int64_t out = (4 * ((strip * kStripQuads) + (lane / 4))) + (quarter % 2 * 2);
        const int first = (8 * ((static_cast<int>(slab % kSlabs) * kSlabOctets) + (lane % 4))) +
                          (quarter / 2 * 4);
        float weights[4][2] = {};
#pragma unroll
        for (int depth = 0; depth < 4; ++depth) {
          const int64_t row = narrow_filter_row(chunk, first + depth, conv.in_channels);
          if (row < 0 || out >= conv.out_channels) continue;
          weights[depth][0] = filters[(row * conv.out_channels) + out];
          weights[depth][1] = filters[(row * conv.out_channels) + out + 1];
        }
        const auto two = [&](int depth, int column) {
          return two_halves<kFactors>(weights[depth][column], weights[depth + 1][column]);
        };
        packed[i] = {two(0, 0), two(0, 1), two(2, 0), two(2, 1)};
      });
}

/// Returns the number of rows in all tiles, empty ones included.
template <Factors kFactors, int kRows>
int64_t launch_tiles(Executor& exec, NarrowConv conv, unsigned groups) {
  const int64_t num_tiles = ceil_div(conv.outputs.size, kRows);
  // Whole waves of blocks.
  const int64_t wave = exec.processors();
  const auto blocks =
      static_cast<unsigned>(smaller(num_tiles, wave * ceil_div(num_tiles, wave * kMostRounds)));
  conv.num_rounds = static_cast<int>(ceil_div(num_tiles, blocks));
  exec.launch("narrow_conv",
              conv.kept.rows != nullptr ? kernel<narrow_conv_kernel<kFactors, kRows, true>>()
                                        : kernel<narrow_conv_kernel<kFactors, kRows, false>>(),
              {{blocks, groups}, kThreads, sizeof(NarrowTile<kRows>)}, conv);
  return int64_t{conv.num_rounds} * blocks * kRows;
}

template <Factors kFactors, int kRows, class P>
void convolve(Executor& exec, const ConvArgs& args, const NarrowConvResults& results) {
  const auto geometry = ConvGeometry<float, P>::of(args);
  const auto normalizers = row_normalizers(exec, args, geometry);
  const Chunking chunking = Chunking::of(geometry.size);
  const auto in_channels = static_cast<int>(args.filters.shape(3));
  const auto out_channels = static_cast<int>(args.filters.shape(4));
  const int num_chunks = NarrowChunk::count(chunking, in_channels);
  const int block_strips = results.out && out_channels > 4 * kStripQuads ? 2 : 1;
  const int64_t num_groups =
      results.out ? ceil_div(out_channels, 4 * kStripQuads * block_strips) : 1;
  const int64_t group_slabs = int64_t{block_strips} * num_chunks * kSlabs;
  const auto most_groups =
      clamped<int64_t>((32 << 20) / (group_slabs * sizeof(NarrowSlab)), 1, num_groups);
  const auto taps =
      StoredTaps::of(exec, args, geometry, most_groups * group_slabs * sizeof(NarrowSlab));
  const auto order = output_order(exec, geometry, args.features.nbytes());
  const auto slabs = exec.scratch<NarrowSlab>(most_groups * group_slabs);
  NarrowConv conv{.taps = taps.view(),
                  .outputs = {order.get(), geometry.num_rows, geometry.splits, geometry.num_pairs},
                  .num_rounds = 0,
                  .features = static_cast<const uint16_t*>(args.features.data()),
                  .normalizers = normalizers.get(),
                  .out = results.out ? static_cast<uint16_t*>(results.out->data()) : nullptr,
                  .in_channels = in_channels,
                  .out_channels = out_channels,
                  .chunking = chunking,
                  .num_chunks = num_chunks,
                  .slabs = slabs.get(),
                  .first_strip = 0,
                  .block_strips = block_strips,
                  .kept = {}};
  for (int64_t group = 0; group < num_groups; group += most_groups) {
    const auto groups = static_cast<unsigned>(smaller(num_groups - group, most_groups));
    conv.first_strip = static_cast<int>(group * block_strips);
    if (results.out)
      pack_filter<kFactors>(exec, conv, args.filters.data<float>(), slabs.get(),
                            int64_t{groups} * block_strips);
    if (!results.filter_gradient || group > 0) {
      launch_tiles<kFactors, kRows>(exec, conv, groups);
      continue;
    }
    const int64_t wave_rows = int64_t{kRows} * exec.processors();
    NarrowGradient gradient(exec, args, chunking, *results.out_gradient, kRows, wave_rows);
    NarrowConv some = conv;
    some.kept = gradient.cells();
    // One wave of blocks fills the rows in their order.
    const int64_t at_once = smaller(some.kept.capacity, kMostRounds * wave_rows);
    for (int32_t left = conv.outputs.size; left > 0; left -= some.outputs.size) {
      some.outputs.size = static_cast<int32_t>(smaller<int64_t>(left, at_once));
      gradient.add<kFactors>(launch_tiles<kFactors, kRows>(exec, some, groups));
      some.outputs.skipped += some.outputs.size;
    }
    gradient.finish(results.filter_gradient->data<float>());
  }
}

}  // namespace

template <bool kWideChunks>
void tuned_narrow_conv(const Context& ctx, const ConvArgs& args, const NarrowConvResults& results) {
  constexpr int kRows = kWideChunks ? 48 : 16;
  static_assert(sizeof(NarrowTile<kRows>) <= (kWideChunks ? kWideChunkBytes : 99 << 10));
  Executor exec(ctx);
  const auto run_at = [&]<class P>(P) {
    args.features.dtype() == float16 ? convolve<Factors::float16, kRows, P>(exec, args, results)
                                     : convolve<Factors::bfloat16, kRows, P>(exec, args, results);
  };
  args.points.dtype() == float64 ? run_at(double{}) : run_at(float{});
}

template void tuned_narrow_conv<false>(const Context&, const ConvArgs&, const NarrowConvResults&);
template void tuned_narrow_conv<true>(const Context&, const ConvArgs&, const NarrowConvResults&);

}  // namespace nearfield::gpu
