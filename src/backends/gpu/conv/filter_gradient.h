#pragma once

// The fused gradient of the filter. A block owns one chunk of it for some output channels, and
// keeps that in registers while tile after tile of outputs goes by: its warps gather their cells as
// the convolution does, and then each multiplies its own elements of them by the outputs'
// gradients. That is the work of `Products::GradientSums<Tile>`:
//   put(shared, row, channel, value)   stores one of a tile's gradients
//   add(shared, warp)                  multiplies the tile
//   flush(part, adds)                  moves the sums to the block's part, or adds them there
//   place(at, member)                  what a member of a part's float4 is the sum for

#include <cstdint>

#include "backends/gpu/conv/gather_cells.h"
#include "backends/gpu/conv/pair_setup.h"
#include "backends/gpu/conv/tile_rows.h"

namespace nearfield::gpu {

template <int kChannels_, int kOuts_, int kRows_, int kWarps_, int kBlocksPerSm_>
struct GradientTile {
  static constexpr int kChannels = kChannels_;
  static constexpr int kOuts = kOuts_;
  static constexpr int kRows = kRows_;
  static constexpr int kWarps = kWarps_;
  static constexpr int kBlocksPerSm = kBlocksPerSm_;
  static constexpr int kThreads = kWarps * kWarpSize;

  // A warp's part is made of squares of 32 output channels and 32 elements.
  static constexpr int kOutSquares = kOuts / 32;
  static constexpr int kElementSquares = Chunk<kChannels>::kSize / (32 * kWarps);
  static constexpr int kSums = 8 * kOutSquares * kElementSquares;  // float4 to a thread

  // In float4, and padded against bank conflicts.
  static constexpr int kCellPitch = (Chunk<kChannels>::kSize / 4) + 2;
  static constexpr int kGradientPitch = (kOuts / 4) + 2;

  struct alignas(32) Shared {
    float4 cells[kRows][kCellPitch];
    float4 gradients[kRows][kGradientPitch];  ///< In an order of the back end's.
    TapBatch batches[kWarps];
    TileRows<kRows> tiles[kWarps];
  };
};

struct GradientPlace {
  int element;  ///< Of the chunk.
  int out;
};

struct FusedGradient {
  Taps taps{};
  OutputList outputs{};
  int num_rounds = 0;  ///< Tiles to a block.
  const float* features = nullptr;
  const float* out_gradient = nullptr;
  int in_channels = 0, out_channels = 0;
  bool aligned = false;  ///< See `rows_are_aligned`.
  Chunking chunking{};
  int num_panels = 0;  ///< Of `kOuts` output channels. A job is a chunk and a panel.
  int first_job = 0;
  float4* parts = nullptr;  ///< [block.y, block.x, kSums * kThreads]
};

template <class Tile, class Products>
NF_DEVICE void filter_gradient_kernel(Block<Tile::kThreads, Tile::kBlocksPerSm> block,
                                      const FusedGradient& job) {
  // So many tiles are summed in registers before they join the block's total.
  constexpr int kRoundsPerSum = 128;
  auto& shared = *dynamic_shared<typename Tile::Shared>();
  const int warp = warp_id();
  const int number = job.first_job + static_cast<int>(block.y);
  const int first_out = (number % job.num_panels * Tile::kOuts) + lane_id();
  const CellGatherer<Tile::kChannels, Products> gatherer(
      Chunk<Tile::kChannels>::at(job.chunking, number / job.num_panels), job.features,
      job.in_channels, job.aligned);
  typename Products::template GradientSums<Tile> sums;

  for (int first = 0; first < job.num_rounds; first += Tile::kWarps) {
    shared.tiles[warp].deal(job.outputs, job.outputs.slots(block, first + warp, Tile::kRows),
                            Tile::kWarps);
    sync_block();
    ArrivingTaps arriving(job.taps, shared.tiles[0].pairs(warp));
    for (int tile = 0; tile < smaller(job.num_rounds - first, int{Tile::kWarps}); ++tile) {
#pragma unroll 1
      for (int row = warp; row < Tile::kRows; row += Tile::kWarps) {
        const int64_t output = shared.tiles[tile].outputs[row];
        float gradient[Tile::kOutSquares];
#pragma unroll
        for (int o = 0; o < Tile::kOutSquares; ++o) {
          const int out = first_out + (32 * o);
          const bool exists = output >= 0 && out < job.out_channels;
          gradient[o] =
              exists ? load_constant(job.out_gradient + (output * job.out_channels) + out) : 0;
        }
        const bool last = row + Tile::kWarps >= Tile::kRows;
        const auto& next = shared.tiles[last ? smaller(tile + 1, Tile::kWarps - 1) : tile];
        const auto next_row = [&] { return next.pairs(last ? warp : row + Tile::kWarps); };
        const Gathered gathered =
            gatherer.gather(job.taps, shared.tiles[tile].pairs(row), next_row, arriving,
                            shared.batches[warp], shared.cells[row]);
        const bool used = warp_any(gathered.has_tap);
#pragma unroll
        for (int o = 0; o < Tile::kOutSquares; ++o) {
          sums.put(shared, row, (32 * o) + lane_id(), used ? gradient[o] : 0);
        }
      }
      sync_block();
      sums.add(shared, warp);
      sync_block();
    }

    const int done = first + Tile::kWarps;
    if (done % kRoundsPerSum != 0 && done < job.num_rounds) continue;
    const int64_t part = (int64_t{block.y} * block.grid.x) + block.x;
    sums.flush(job.parts + (part * Tile::kSums * Tile::kThreads),
               done > kRoundsPerSum || job.outputs.skipped > 0);
  }
}

/// Adds up the blocks' parts of `num_jobs` jobs, into the layout of the filter.
template <class Tile, class Sums>
void sum_parts(Executor& exec, const FusedGradient& job, int num_jobs, int num_parts, float* out) {
  constexpr int kSize = Tile::kSums * Tile::kThreads;
  exec.for_each("sum_parts", int64_t{num_jobs} * kSize, [=] NF_HD(int64_t i) {
    const float4* parts = job.parts + (i / kSize * num_parts * kSize) + (i % kSize);
    float4 total{};
#pragma unroll 8
    for (int part = 0; part < num_parts; ++part) total += parts[int64_t{part} * kSize];
    const float values[4]{total.x, total.y, total.z, total.w};
    const int number = job.first_job + static_cast<int>(i / kSize);
    const auto chunk = Chunk<Tile::kChannels>::at(job.chunking, number / job.num_panels);
#pragma unroll
    for (int v = 0; v < 4; ++v) {
      const GradientPlace place = Sums::place(static_cast<int>(i % kSize), v);
      const int64_t row = chunk.filter_row(place.element, job.in_channels);
      const int channel = (number % job.num_panels * Tile::kOuts) + place.out;
      if (row >= 0 && channel < job.out_channels)
        out[(row * job.out_channels) + channel] = values[v];
    }
  });
}

template <class Tile, class Products>
void launch_gradient(Executor& exec, FusedGradient job, float* out) {
  job.aligned = rows_are_aligned(job.features, job.in_channels,
                                 CellGatherer<Tile::kChannels, Products>::kLoaded);
  job.num_panels = static_cast<int>(ceil_div(job.out_channels, Tile::kOuts));
  const int all_jobs =
      Chunk<Tile::kChannels>::count(job.chunking, job.in_channels) * job.num_panels;
  const int wave = Tile::kBlocksPerSm * exec.processors();
  const int32_t num_rows = job.outputs.size;
  const double most_rounds = exec.most_block_steps() /
                             (Tile::kRows * row_steps<Tile::kChannels>(job.outputs, Tile::kOuts));
  const auto parts = exec.scratch<float4>(int64_t{wave} * Tile::kSums * Tile::kThreads);
  job.parts = parts.get();
  // Each launch is one wave, in which the blocks of a job share the outputs.
  for (job.first_job = 0; job.first_job < all_jobs;) {
    const int left = all_jobs - job.first_job;
    const int shares = left <= wave / 8 ? wave / left : static_cast<int>(ceil_div(wave, left));
    const auto num_parts =
        static_cast<int>(smaller<int64_t>(shares, ceil_div(num_rows, Tile::kRows)));
    const int num_jobs = smaller(left, wave / num_parts);
    const int round_rows = num_parts * Tile::kRows;
    for (job.outputs.skipped = 0; job.outputs.skipped < num_rows;
         job.outputs.skipped += job.outputs.size) {
      job.outputs.size = static_cast<int32_t>(
          smaller<double>(std::ceil(most_rounds) * round_rows, num_rows - job.outputs.skipped));
      job.num_rounds = static_cast<int>(ceil_div(job.outputs.size, round_rows));
      exec.launch("filter_gradient", kernel<filter_gradient_kernel<Tile, Products>>(),
                  {{static_cast<unsigned>(num_parts), static_cast<unsigned>(num_jobs)},
                   Tile::kThreads,
                   sizeof(typename Tile::Shared)},
                  job);
    }
    sum_parts<Tile, typename Products::template GradientSums<Tile>>(exec, job, num_jobs, num_parts,
                                                                    out);
    job.first_job += num_jobs;
  }
}

/// Calls `launch(tile, job)` with the best GradientTile. Without `wide`, it takes under 64 KB.
template <class Launch>
void with_gradient_tile(Executor& exec, const ConvArgs& args, const TensorView& out_gradient,
                        bool wide, Launch launch) {
  StoredTaps taps;
  Scratch<int32_t> order;
  FusedGradient job{.features = args.features.data<float>(),
                    .out_gradient = out_gradient.data<float>(),
                    .in_channels = static_cast<int>(args.filters.shape(3)),
                    .out_channels = static_cast<int>(args.filters.shape(4))};
  const auto prepare = [&]<class P>(P) {
    const auto geometry = ConvGeometry<float, P>::of(args);
    taps = StoredTaps::of(exec, args, geometry);
    order = output_order(exec, geometry, args.features.nbytes());
    job.taps = taps.view();
    job.outputs = {order.get(), geometry.num_rows, geometry.splits, geometry.num_pairs};
    job.chunking = Chunking::of(geometry.size);
  };
  args.points.dtype() == float64 ? prepare(double{}) : prepare(float{});
  const auto jobs = [&](int channels, int outs) {
    return ceil_div(job.in_channels, channels) * ceil_div(job.out_channels, outs);
  };
  using Widest = GradientTile<16, 32, 32, 16, 1>;
  if (job.in_channels <= 4 && job.out_channels <= 32) {
    launch(GradientTile<4, 32, 32, 8, 2>{}, job);
  } else if (job.in_channels <= 4) {
    launch(GradientTile<4, 64, 32, 8, 2>{}, job);
  } else if (!wide || jobs(8, 32) == 1) {
    launch(GradientTile<8, 32, 16, 8, 2>{}, job);
  } else if (4 * jobs(8, 64) < 5 * jobs(16, 32) ||  // by their times for one job
             exec.most_shared_bytes() < int{sizeof(Widest::Shared)} + 1024) {
    launch(GradientTile<8, 64, 32, 16, 1>{}, job);
  } else {
    launch(Widest{}, job);
  }
}

}  // namespace nearfield::gpu
