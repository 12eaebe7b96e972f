#pragma once

// The fused gradient of the filter. A block owns one chunk of it for some output channels, and
// keeps that in registers while tile after tile of outputs goes by: its warps gather their cells as
// the convolution does, and then each multiplies its own elements of them by the outputs'
// gradients.

#include <cstdint>

#include "backends/cuda/conv/gather_cells.cuh"
#include "backends/cuda/conv/tile_rows.cuh"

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

  struct Shared {
    float4 cells[kRows][kCellPitch];
    float4 gradients[kRows][kGradientPitch];
    TapBatch batches[kWarps];
    TileRows<kRows> tiles[kWarps];
  };

  NF_HD static constexpr int sum_at(int element_square, int out_square, int out_pair, int element) {
    return (((((element_square * kOutSquares) + out_square) * 2) + out_pair) * 4) + element;
  }

  /// The first of the two output channels of a thread's sum, which follow each other.
  NF_HD static int out_of(int thread, int sum) {
    return (sum / 8 % kOutSquares * 32) + (thread % kWarpSize / 4 * 4) + (sum / 4 % 2 * 2);
  }

  /// The first of its two elements of the chunk, which are four apart.
  NF_HD static int element_of(int thread, int sum) {
    const int square = (thread / kWarpSize * kElementSquares) + (sum / (8 * kOutSquares));
    return (square * 32) + (thread % 4 * 8) + (sum % 4);
  }
};

struct FusedGradient {
  Taps taps;
  OutputList outputs;
  int num_rounds;  ///< Tiles to a block.
  const float* features;
  const float* out_gradient;
  int in_channels, out_channels;
  bool aligned;  ///< See `rows_are_aligned`.
  Chunking chunking;
  int num_panels;  ///< Of `kOuts` output channels. A job is a chunk and a panel.
  int first_job;
  float4* parts;  ///< [blockIdx.y, blockIdx.x, kSums, kThreads]
};

/// Calls `add(sum, gradients, cells)` for each product of one square of elements. A lane has four
/// elements of the rows `quad_lane()` and that + 4, and `gradients(half, square)` gives four
/// channels of either.
template <class Tile, bool kPrecise, class Gradients, class Add>
__device__ void multiply_eight_rows(float4 near, float4 far, Gradients gradients, Add add) {
  using Right = RightFragment<kPrecise>;
  const Right cells[4]{Right(near.x, far.x), Right(near.y, far.y), Right(near.z, far.z),
                       Right(near.w, far.w)};
#pragma unroll
  for (int o = 0; o < Tile::kOutSquares; ++o) {
    const float4 a = gradients(0, o);
    const float4 b = gradients(1, o);
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      using Left = LeftFragment<kPrecise>;
      const Left outs = pair == 0 ? Left(a.x, a.y, b.x, b.y) : Left(a.z, a.w, b.z, b.w);
#pragma unroll
      for (int i = 0; i < 4; ++i) add(Tile::sum_at(0, o, pair, i), outs, cells[i]);
    }
  }
}

/// Adds gradients x cells, summed over the tile's rows.
template <class Tile, bool kPrecise>
__device__ void multiply_rows(const typename Tile::Shared& shared, int warp,
                              float4 (&sums)[Tile::kSums]) {
#pragma unroll 1
  for (int row = quad_lane(); row < Tile::kRows; row += 8) {
#pragma unroll
    for (int e = 0; e < Tile::kElementSquares; ++e) {
      const int quad = (((warp * Tile::kElementSquares) + e) * 8) + quad_id();
      multiply_eight_rows<Tile, kPrecise>(
          shared.cells[row][quad], shared.cells[row + 4][quad],
          [&](int half, int o) { return shared.gradients[row + (4 * half)][(8 * o) + quad_id()]; },
          [&](int at, const auto& outs, const auto& cells) {
            float4 product{};
            multiply_add(product, outs, cells);
            sums[Tile::sum_at(e, 0, 0, 0) + at] += product;
          });
    }
  }
}

template <class Tile, bool kPrecise>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocksPerSm)
    filter_gradient_kernel(const __grid_constant__ FusedGradient job) {
  // So many tiles are summed in registers before they join the block's total.
  constexpr int kRoundsPerSum = 128;
  auto& shared = *dynamic_shared<typename Tile::Shared>();
  const int warp = warp_id();
  const int number = job.first_job + static_cast<int>(blockIdx.y);
  const int first_out = (number % job.num_panels * Tile::kOuts) + lane_id();
  const CellGatherer<Tile::kChannels, kPrecise> gatherer(
      Chunk<Tile::kChannels>::at(job.chunking, number / job.num_panels), job.features,
      job.in_channels, job.aligned);
  float4 sums[Tile::kSums] = {};

  for (int first = 0; first < job.num_rounds; first += Tile::kWarps) {
    shared.tiles[warp].deal(job.outputs, job.outputs.slots(first + warp, Tile::kRows),
                            Tile::kWarps);
    __syncthreads();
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
          gradient[o] = exists ? __ldg(job.out_gradient + (output * job.out_channels) + out) : 0;
        }
        const bool last = row + Tile::kWarps >= Tile::kRows;
        const auto& next = shared.tiles[last ? smaller(tile + 1, Tile::kWarps - 1) : tile];
        Range left = shared.tiles[tile].pairs(row);
        bool used = false;
        bool add = false;
        do {
          const PlaneEnds ends = gatherer.stage(arriving, shared.batches[warp]);
          used = used || arriving.has_tap();
          left.begin += arriving.count();
          arriving = ArrivingTaps(
              job.taps, left.size() > 0 ? left : next.pairs(last ? warp : row + Tile::kWarps));
          gatherer.gather(shared.batches[warp], ends, add, shared.cells[row]);
          add = true;
        } while (left.size() > 0);
        used = __any_sync(kAllLanes, used);
#pragma unroll
        for (int o = 0; o < Tile::kOutSquares; ++o) {
          reinterpret_cast<float*>(shared.gradients[row])[(32 * o) + lane_id()] =
              used ? gradient[o] : 0;
        }
      }
      __syncthreads();
      multiply_rows<Tile, kPrecise>(shared, warp, sums);
      __syncthreads();
    }

    const int done = first + Tile::kWarps;
    if (done % kRoundsPerSum != 0 && done < job.num_rounds) continue;
    const int64_t block = (int64_t{blockIdx.y} * gridDim.x) + blockIdx.x;
    float4* totals = job.parts + (block * Tile::kSums * Tile::kThreads) + threadIdx.x;
#pragma unroll
    for (int i = 0; i < Tile::kSums; ++i) {
      if (done > kRoundsPerSum) sums[i] += totals[i * Tile::kThreads];
      totals[i * Tile::kThreads] = sums[i];
      sums[i] = {};
    }
  }
}

/// Adds up the blocks' parts of `num_jobs` jobs, into the layout of the filter.
template <class Tile>
void sum_parts(Executor& exec, const FusedGradient& job, int num_jobs, int num_parts, float* out) {
  constexpr int kSize = Tile::kSums * Tile::kThreads;
  exec.for_each("sum_parts", int64_t{num_jobs} * kSize, [=] __device__(int64_t i) {
    const float4* parts = job.parts + (i / kSize * num_parts * kSize) + (i % kSize);
    float4 total{};
#pragma unroll 8
    for (int part = 0; part < num_parts; ++part) total += parts[int64_t{part} * kSize];
    const float values[4]{total.x, total.y, total.z, total.w};
    const int number = job.first_job + static_cast<int>(i / kSize);
    const auto chunk = Chunk<Tile::kChannels>::at(job.chunking, number / job.num_panels);
    const auto thread = static_cast<int>(i % Tile::kThreads);
    const auto sum = static_cast<int>(i % kSize / Tile::kThreads);
#pragma unroll
    for (int v = 0; v < 4; ++v) {
      const int64_t row =
          chunk.filter_row(Tile::element_of(thread, sum) + (v % 2 * 4), job.in_channels);
      const int channel =
          (number % job.num_panels * Tile::kOuts) + Tile::out_of(thread, sum) + (v / 2);
      if (row >= 0 && channel < job.out_channels)
        out[(row * job.out_channels) + channel] = values[v];
    }
  });
}

}  // namespace nearfield::gpu
