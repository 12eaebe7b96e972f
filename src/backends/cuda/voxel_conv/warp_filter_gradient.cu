// The filter's gradient with `mma`. For narrow layers each warp reads its own pairs from global
// memory, and for wide ones a block's warps share them in shared memory.

#include "backends/cuda/voxel_conv/panels.cuh"
#include "backends/cuda/voxel_conv/parts.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kNarrowWarps = 8;

template <Factors kFactors>
__device__ Panel<kFactors> load_panel(const UnitRows& rows, int32_t lane_row, int first_channel) {
  using Vector = typename Panel<kFactors>::Vector;
  const int byte = (first_channel + (4 * quad_id())) * bytes_of(kFactors);
  Panel<kFactors> panel;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int32_t row = __shfl_sync(kAllLanes, lane_row, (4 * i) + quad_lane());
    const bool exists = row >= 0 && byte < rows.row_bytes;
    panel.set(i, exists ? __ldg(reinterpret_cast<const Vector*>(rows.at(row, byte))) : Vector{});
  }
  return panel;
}

template <Factors kFactors>
__global__ void __launch_bounds__(kNarrowWarps* kWarpSize)
    narrow_filter_gradient_kernel(const __grid_constant__ GradientProblem problem) {
  constexpr int kPanels = 3 - Panel<kFactors>::kProducts;  // 4 KB in flight for each warp
  constexpr int kStepPairs = kPanels * kPanelPairs;
  const GradientJob job(problem, (int64_t{blockIdx.x} * kNarrowWarps) + warp_id(), kPanel, kPanel);
  if (job.turns == 0) return;
  const int64_t stride = int64_t{job.turns} * kStepPairs;
  const auto load_pairs = [&](int64_t first, int2(&pairs)[kPanels]) {
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      pairs[i] = job.pair(first + (i * kPanelPairs) + (lane_id() % kPanelPairs));
    }
  };
  int64_t first = int64_t{job.turn} * kStepPairs;
  int2 pairs[kPanels];
  load_pairs(first, pairs);
  PanelSums sums;
  for (; first < job.pairs.size; first += stride) {
    Panel<kFactors> features[kPanels];
    Panel<kFactors> gradients[kPanels];
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      features[i] = load_panel<kFactors>(problem.features, pairs[i].x, job.first_in);
      gradients[i] = load_panel<kFactors>(problem.gradients, pairs[i].y, job.first_out);
    }
    load_pairs(first + stride, pairs);
#pragma unroll
    for (int i = 0; i < kPanels; ++i) sums.add(features[i], gradients[i]);
  }
  sums.store(job.sums, problem.out_padded);
}

/// A square of `kSide` panels, of which each warp has two in a row.
template <Factors kFactors, int kSide>
struct WideTile {
  static constexpr int kChannels = kSide * kPanel;
  static constexpr int kWarps = kSide * kSide / 2;
  /// On a multiprocessor. Split float32 factors need over 128 registers.
  static constexpr int kBlocks = (kFactors == Factors::float32 ? 8 : 16) / kWarps;
  static constexpr int kRowBytes = kChannels * bytes_of(kFactors);
  static constexpr int kPitch = (2 * kRowBytes) + 32;  // a quad's four pairs meet no bank twice
  static constexpr int kStageBytes = kPanelPairs * kPitch;
  static constexpr int kStages = bytes_of(kFactors) == 2 ? 6 : 4;  // within the 64 KB of sm_75
};

/// Writes zeros unless `exists`. Asynchronous from sm_80 on.
__device__ void start_copy(char* to, const char* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))), "l"(from),
                 "r"(exists ? kUnitBytes : 0)
               : "memory");
#else
  *reinterpret_cast<uint4*>(to) = exists ? __ldg(reinterpret_cast<const uint4*>(from)) : uint4{};
#endif
}

/// Ends a group of copies, and waits for all but the last `kPending` groups.
template <int kPending>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;\ncp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

template <Factors kFactors, int kSide>
__global__ void __launch_bounds__(WideTile<kFactors, kSide>::kWarps* kWarpSize,
                                  WideTile<kFactors, kSide>::kBlocks)
    wide_filter_gradient_kernel(const __grid_constant__ GradientProblem problem) {
  using Tile = WideTile<kFactors, kSide>;
  using Vector = typename Panel<kFactors>::Vector;
  constexpr int kWarpPairs = kPanelPairs / Tile::kWarps;
  constexpr int kPairLanes = kWarpSize / kWarpPairs;  // which hold its numbers for as many steps
  const GradientJob job(problem, blockIdx.x, Tile::kChannels, Tile::kChannels);
  if (job.turns == 0) return;
  char* stages = dynamic_shared<char>();
  const int warp = warp_id();
  const int own_pair = (warp * kWarpPairs) + (lane_id() / kPairLanes);
  const int own_lane = lane_id() % kPairLanes;
  const auto load_pair = [&](int step) {
    return job.pair(((job.turn + (int64_t{step + own_lane} * job.turns)) * kPanelPairs) + own_pair);
  };
  const auto copy_row = [&](char* to, const UnitRows& rows, int32_t row, int first_channel) {
    const int first = (first_channel * bytes_of(kFactors)) + (own_lane * kUnitBytes);
    const char* from = rows.at(row, first);
#pragma unroll
    for (int byte = 0; byte < Tile::kRowBytes; byte += kPairLanes * kUnitBytes) {
      start_copy(to + byte, from + byte, row >= 0 && first + byte < rows.row_bytes);
    }
  };
  const auto read_panel = [&](const char* first) {
    Panel<kFactors> panel;
    first += (quad_lane() * Tile::kPitch) + (quad_id() * sizeof(Vector));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      panel.set(i, *reinterpret_cast<const Vector*>(first + (4 * i * Tile::kPitch)));
    }
    return panel;
  };

  const int in_panel = warp % kSide;
  const int out_panel = 2 * (warp / kSide);
  const auto steps =
      static_cast<int>(ceil_div(ceil_div(job.pairs.size, kPanelPairs) - job.turn, job.turns));
  constexpr int kAhead = Tile::kStages - 1;
  int2 due{};
  int2 coming = load_pair(0);
  PanelSums sums[2];
  for (int step = 0; step < steps + kAhead; ++step) {
    wait_for_copies<kAhead - 1>();
    __syncthreads();
    if (step % kPairLanes == 0) {
      due = coming;
      coming = load_pair(step + kPairLanes);
    }
    const int32_t input = __shfl_sync(kAllLanes, due.x, step, kPairLanes);
    const int32_t output = __shfl_sync(kAllLanes, due.y, step, kPairLanes);
    if (step < steps) {
      char* to = stages + ((step % Tile::kStages) * Tile::kStageBytes) + (own_pair * Tile::kPitch) +
                 (own_lane * kUnitBytes);
      copy_row(to, problem.features, input, job.first_in);
      copy_row(to + Tile::kRowBytes, problem.gradients, output, job.first_out);
    }
    if (step < kAhead) continue;
    constexpr int kPanelBytes = kPanel * bytes_of(kFactors);
    const char* stage = stages + (((step - kAhead) % Tile::kStages) * Tile::kStageBytes);
    const Panel<kFactors> features = read_panel(stage + (in_panel * kPanelBytes));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      sums[i].add(features, read_panel(stage + Tile::kRowBytes + ((out_panel + i) * kPanelBytes)));
    }
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    sums[i].store(job.sums + (((in_panel * problem.out_padded) + out_panel + i) * kPanel),
                  problem.out_padded);
  }
}

/// `shape` has no blocks yet, and each is `workers` workers on tiles of `channels`.
void launch(Executor& exec, void (*kernel)(GradientProblem), LaunchShape shape, int workers,
            int channels, GradientProblem problem, int64_t rows, const TensorView& out) {
  const int resident = exec.attribute(cudaDevAttrMultiProcessorCount) *
                       exec.resident_blocks(kernel, shape.threads, shape.shared_bytes);
  const GradientParts parts(exec, problem, out, rows, channels, channels, resident * workers);
  shape.blocks = blocks_for(parts.num_workers(), workers);
  exec.launch("voxel_filter_gradient", kernel, shape, problem);
  parts.add_up(exec, problem, out);
}

template <Factors kFactors, int kSide>
void launch_wide(Executor& exec, const GradientProblem& problem, int64_t rows,
                 const TensorView& out) {
  using Tile = WideTile<kFactors, kSide>;
  launch(exec, wide_filter_gradient_kernel<kFactors, kSide>,
         {0, Tile::kWarps * kWarpSize, Tile::kStages * Tile::kStageBytes}, 1, Tile::kChannels,
         problem, rows, out);
}

}  // namespace

void filter_gradient_by_warps(Executor& exec, Factors factors, GradientProblem problem,
                              int64_t rows, const TensorView& out) {
  const int64_t width = smaller(out.shape(1), out.shape(2));
  with_factors(factors, [&]<Factors kFactors>() {
    // Splitting float32 factors takes longer than reading them, so large tiles gain nothing there.
    if constexpr (kFactors != Factors::float32) {
      if (width > 2 * kPanel) return launch_wide<kFactors, 4>(exec, problem, rows, out);
    }
    if (width > kPanel) return launch_wide<kFactors, 2>(exec, problem, rows, out);
    launch(exec, narrow_filter_gradient_kernel<kFactors>, {0, kNarrowWarps * kWarpSize},
           kNarrowWarps, kPanel, problem, rows, out);
  });
}

}  // namespace nearfield::gpu
