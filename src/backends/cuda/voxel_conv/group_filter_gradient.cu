// The filter's gradient with `wgmma`. One warpgroup gathers both rows of each pair, and the others
// multiply them, each for 64 input channels.

#include "backends/cuda/conv/mma.cuh"
#include "backends/cuda/voxel_conv/launches.cuh"
#include "backends/cuda/voxel_conv/wgmma.cuh"
#include "backends/gpu/voxel_conv/parts.h"

namespace nearfield::gpu {
namespace {

constexpr int kStepPairs = 64;
constexpr int kPanel = kLineBytes / 2;  // channels
constexpr int kPanelBytes = kStepPairs * kLineBytes;

template <int kInCount, int kOutCount, int kBlocksPerSm>
struct TileShape {
  static constexpr int kInPanels = kInCount;
  static constexpr int kOutPanels = kOutCount;
  static constexpr int kBlocks = kBlocksPerSm;
  static constexpr int kThreads = (1 + kInPanels) * kGroupThreads;
  static constexpr int kStageBytes = (kInPanels + kOutPanels) * kPanelBytes;
  using Stages = LongestRing<kStageBytes, kBlocks>;
};

/// A warp copies 16 pairs of each step, and reads their numbers four steps at a time.
template <class Tile>
__device__ void gather(const GradientProblem& problem, const GradientJob& job,
                       typename Tile::Stages& ring) {
  const int first_line = 16 * warp_id();
  const int64_t stride = int64_t{job.turns} * kStepPairs;
  const int64_t own = ((lane_id() / 16) * stride) + first_line + (lane_id() % 16);
  int64_t first = int64_t{job.turn} * kStepPairs;
  int2 coming[]{job.pair(first + own), job.pair(first + (2 * stride) + own)};
  while (first < job.pairs.size) {
    const int2 due[]{coming[0], coming[1]};
    coming[0] = job.pair(first + (4 * stride) + own);
    coming[1] = job.pair(first + (6 * stride) + own);
#pragma unroll 1
    for (int step = 0; step < 4 && first < job.pairs.size; ++step, first += stride) {
      const int2 pair = step < 2 ? due[0] : due[1];
      const uint32_t lines = ring.acquire() + (first_line * kLineBytes);
#pragma unroll
      for (int panel = 0; panel < Tile::kInPanels; ++panel) {
        copy_lines<16>(lines + (panel * kPanelBytes), problem.features, pair.x, 16 * step,
                       (2 * job.first_in) + (panel * kLineBytes));
      }
#pragma unroll
      for (int panel = 0; panel < Tile::kOutPanels; ++panel) {
        copy_lines<16>(lines + ((Tile::kInPanels + panel) * kPanelBytes), problem.gradients, pair.y,
                       16 * step, (2 * job.first_out) + (panel * kLineBytes));
      }
      ring.copies_issued();
    }
  }
  ring.finish_copies();
}

template <Factors kFactors, class Tile>
__device__ void multiply(const GradientProblem& problem, const GradientJob& job,
                         typename Tile::Stages& ring) {
  constexpr int kFragments = Tile::kOutPanels * kPanel / 8;
  const int warp = warp_id() - 4;
  const auto all_steps = static_cast<int>(ceil_div(job.pairs.size, kStepPairs));
  float4 sums[kFragments]{};
  for (int step = job.turn; step < all_steps; step += job.turns) {
    const uint32_t stage = ring.receive();
    const uint64_t features = describe(stage + ((warp / 4) * kPanelBytes), kPanelBytes);
    const uint64_t gradients = describe(stage + (Tile::kInPanels * kPanelBytes), kPanelBytes);
    run_products(sums, [&] {
#pragma unroll
      for (int pair = 0; pair < kStepPairs; pair += 16) {
        const int units = pair * kLineBytes / kUnitBytes;
        start_product<kFactors, true>(sums, features + units, gradients + units);
      }
    });
    ring.release();
  }
  float* upper = job.sums + (((16 * warp) + quad_id()) * problem.out_padded) + (2 * quad_lane());
  float* lower = upper + (8 * problem.out_padded);
#pragma unroll
  for (int i = 0; i < kFragments; ++i) {
    *reinterpret_cast<float2*>(upper + (8 * i)) = {sums[i].x, sums[i].y};
    *reinterpret_cast<float2*>(lower + (8 * i)) = {sums[i].z, sums[i].w};
  }
}

template <Factors kFactors, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocks)
    group_filter_gradient_kernel(const __grid_constant__ GradientProblem problem) {
  const GradientJob job(problem, blockIdx.x, Tile::kInPanels * kPanel, Tile::kOutPanels * kPanel);
  if (job.turns == 0) return;
  typename Tile::Stages ring(kGroupThreads, 4 * Tile::kInPanels);
  if (warp_id() < 4) {
    gather<Tile>(problem, job, ring);
  } else {
    multiply<kFactors, Tile>(problem, job, ring);
  }
}

template <Factors kFactors, class Tile>
void launch(Executor& exec, GradientProblem problem, const TensorView& out) {
  const GradientParts parts(exec, problem, out, Tile::kInPanels * kPanel, Tile::kOutPanels * kPanel,
                            Tile::kBlocks * exec.attribute(cudaDevAttrMultiProcessorCount));
  exec.launch_global("voxel_filter_gradient", group_filter_gradient_kernel<kFactors, Tile>,
                     {blocks_for(parts.num_workers(), 1), Tile::kThreads, Tile::Stages::kBytes},
                     problem);
  parts.add_up(exec, problem, out);
}

template <Factors kFactors>
void launch_for_width(Executor& exec, const GradientProblem& problem, const TensorView& out) {
  // The channels that are gathered for each pair.
  const auto cost = [&](int in, int out_tile) {
    return ceil_div(out.shape(1), in) * ceil_div(out.shape(2), out_tile) * (in + out_tile);
  };
  if (cost(64, 64) <= smaller(cost(128, 128), cost(128, 256)))
    return launch<kFactors, TileShape<1, 1, 3>>(exec, problem, out);
  if (cost(128, 128) <= cost(128, 256))
    return launch<kFactors, TileShape<2, 2, 1>>(exec, problem, out);
  launch<kFactors, TileShape<2, 4, 1>>(exec, problem, out);
}

}  // namespace

void filter_gradient_by_warpgroups(Executor& exec, Factors factors, GradientProblem problem,
                                   const TensorView& out) {
  if (factors == Factors::float16) return launch_for_width<Factors::float16>(exec, problem, out);
  launch_for_width<Factors::bfloat16>(exec, problem, out);
}

}  // namespace nearfield::gpu
