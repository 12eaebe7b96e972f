#pragma once

// The filter's gradient, in panels of 32 by 32 channels and 16 pairs at a time. For narrow layers
// each warp reads its own pairs from global memory, and for wide ones a block's warps share them in
// shared memory. `Products` has:
//   NarrowSums<kFactors>           `add(features, gradients)` for two Panels
//   WideSums<kFactors, kPitch>     `add(features, gradients)` for one and two panels of a stage
//   Copies<kCount>                 `start(i, to, from, exists)` for a thread's units of a step, and
//                                  `finish<kPending>()`, for all but the last `kPending` steps
//   stage_padding(factors), stages(factors), kStepsPerSum
// Both sums have `store(corner, row_length, adds)`.

#include <type_traits>

#include "backends/gpu/voxel_conv/parts.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kNarrowWarps = 8;
inline constexpr int kPanel = 32;       // channels: four for each quad
inline constexpr int kPanelPairs = 16;  // pair 4 i + quad_lane() is a lane's i-th

/// A lane's share of the features or gradients.
template <Factors kFactors>
struct Panel {
  using Vector = std::conditional_t<bytes_of(kFactors) == 2, uint2, uint4>;

  Vector pairs[4];
};

template <Factors kFactors>
NF_DEVICE Panel<kFactors> load_panel(const UnitRows& rows, int32_t lane_row, int first_channel) {
  using Vector = typename Panel<kFactors>::Vector;
  const int byte = (first_channel + (4 * quad_id())) * bytes_of(kFactors);
  Panel<kFactors> panel;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int32_t row = shuffle(lane_row, (4 * i) + quad_lane());
    const bool exists = row >= 0 && byte < rows.row_bytes;
    panel.pairs[i] =
        exists ? load_constant(reinterpret_cast<const Vector*>(rows.at(row, byte))) : Vector{};
  }
  return panel;
}

/// A worker's sums in memory. In float32, those in its registers join them every
/// `Products::kStepsPerSum` steps, so that a long list of pairs does not drift.
template <class Products, Factors kFactors>
struct Total {
  float* corner;
  int row_length;
  bool has_begun;
  int steps = 0;

  template <class Sums>
  NF_DEVICE void take(Sums& sums) {
    sums.store(corner, row_length, has_begun);
    sums = {};
    has_begun = true;
  }

  template <class Sums>
  NF_DEVICE void after_step(Sums& sums) {
    if constexpr (kFactors == Factors::float32) {
      if (++steps % Products::kStepsPerSum == 0) take(sums);
    }
  }
};

template <class Products, Factors kFactors>
NF_DEVICE void narrow_filter_gradient_kernel(Block<kNarrowWarps * kWarpSize> block,
                                             const GradientProblem& problem) {
  constexpr int kPanels = 4 / bytes_of(kFactors);  // 4 KB in flight for each warp
  constexpr int kStepPairs = kPanels * kPanelPairs;
  const GradientJob job(problem, (int64_t{block.x} * kNarrowWarps) + warp_id(), kPanel, kPanel);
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
  typename Products::template NarrowSums<kFactors> sums;
  Total<Products, kFactors> total{job.sums, problem.out_padded, problem.pass > 0};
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
    total.after_step(sums);
  }
  total.take(sums);
}

/// A square of `kSide` panels, of which each warp has two in a row.
template <class Products, Factors kFactors, int kSide>
struct PanelTile {
  static constexpr int kChannels = kSide * kPanel;
  static constexpr int kWarps = kSide * kSide / 2;
  /// On a multiprocessor. Split float32 factors need over 128 registers.
  static constexpr int kBlocks = (kFactors == Factors::float32 ? 8 : 16) / kWarps;
  static constexpr int kRowBytes = kChannels * bytes_of(kFactors);
  static constexpr int kPitch = (2 * kRowBytes) + Products::stage_padding(kFactors);
  static constexpr int kStageBytes = kPanelPairs * kPitch;
  static constexpr int kStages = Products::stages(kFactors);
};

template <class Products, Factors kFactors, int kSide>
NF_DEVICE void wide_filter_gradient_kernel(
    Block<PanelTile<Products, kFactors, kSide>::kWarps * kWarpSize,
          PanelTile<Products, kFactors, kSide>::kBlocks>
        block,
    const GradientProblem& problem) {
  using Tile = PanelTile<Products, kFactors, kSide>;
  constexpr int kWarpPairs = kPanelPairs / Tile::kWarps;
  constexpr int kPairLanes = kWarpSize / kWarpPairs;  // which hold its numbers for as many steps
  const GradientJob job(problem, block.x, Tile::kChannels, Tile::kChannels);
  if (job.turns == 0) return;
  char* stages = dynamic_shared<char>();
  const int warp = warp_id();
  const int own_pair = (warp * kWarpPairs) + (lane_id() / kPairLanes);
  const int own_lane = lane_id() % kPairLanes;
  const auto load_pair = [&](int step) {
    return job.pair(((job.turn + (int64_t{step + own_lane} * job.turns)) * kPanelPairs) + own_pair);
  };
  constexpr int kRowCopies = Tile::kRowBytes / (kPairLanes * kUnitBytes);
  typename Products::template Copies<2 * kRowCopies> copies;
  const auto copy_row = [&](char* to, int side, const UnitRows& rows, int32_t row, int channel) {
    const int first = (channel * bytes_of(kFactors)) + (own_lane * kUnitBytes);
    const char* from = rows.at(row, first);
#pragma unroll
    for (int i = 0; i < kRowCopies; ++i) {
      const int byte = i * kPairLanes * kUnitBytes;
      copies.start((side * kRowCopies) + i, to + (side * Tile::kRowBytes) + byte, from + byte,
                   row >= 0 && first + byte < rows.row_bytes);
    }
  };

  const int in_panel = warp % kSide;
  const int out_panel = 2 * (warp / kSide);
  const auto steps =
      static_cast<int>(ceil_div(ceil_div(job.pairs.size, kPanelPairs) - job.turn, job.turns));
  constexpr int kAhead = Tile::kStages - 1;
  int2 due{};
  int2 coming = load_pair(0);
  typename Products::template WideSums<kFactors, Tile::kPitch> sums;
  Total<Products, kFactors> total{
      job.sums + (((in_panel * problem.out_padded) + out_panel) * kPanel), problem.out_padded,
      problem.pass > 0};
  for (int step = 0; step < steps + kAhead; ++step) {
    copies.template finish<kAhead - 1>();
    sync_block();
    if (step % kPairLanes == 0) {
      due = coming;
      coming = load_pair(step + kPairLanes);
    }
    const int32_t input = shuffle(due.x, step, kPairLanes);
    const int32_t output = shuffle(due.y, step, kPairLanes);
    if (step < steps) {
      char* to = stages + ((step % Tile::kStages) * Tile::kStageBytes) + (own_pair * Tile::kPitch) +
                 (own_lane * kUnitBytes);
      copy_row(to, 0, problem.features, input, job.first_in);
      copy_row(to, 1, problem.gradients, output, job.first_out);
    }
    if (step < kAhead) continue;
    constexpr int kPanelBytes = kPanel * bytes_of(kFactors);
    const char* stage = stages + (((step - kAhead) % Tile::kStages) * Tile::kStageBytes);
    sums.add(stage + (in_panel * kPanelBytes), stage + Tile::kRowBytes + (out_panel * kPanelBytes));
    total.after_step(sums);
  }
  total.take(sums);
}

/// `shape` has no blocks yet, and each is `workers` workers on tiles of `channels`.
template <class Kernel>
void launch_workers(Executor& exec, Kernel sum, LaunchShape shape, int workers, int channels,
                    GradientProblem problem, const TensorView& out) {
  const int resident =
      exec.processors() * exec.resident_blocks(sum, shape.threads, shape.shared_bytes);
  const GradientParts parts(exec, problem, out, channels, channels, resident * workers);
  shape.blocks = blocks_for(parts.num_workers(), workers);
  const double steps = static_cast<double>(problem.rows * out.size()) / kProductsPerStep;
  problem.passes =
      1 + static_cast<int>(smaller(steps / exec.processors() / exec.most_block_steps(), 1e3));
  for (; problem.pass < problem.passes; ++problem.pass) {
    exec.launch("voxel_filter_gradient", sum, shape, problem);
  }
  parts.add_up(exec, problem, out);
}

template <class Products, Factors kFactors, int kSide>
void launch_wide(Executor& exec, const GradientProblem& problem, const TensorView& out) {
  using Tile = PanelTile<Products, kFactors, kSide>;
  launch_workers(exec, kernel<wide_filter_gradient_kernel<Products, kFactors, kSide>>(),
                 {0, Tile::kWarps * kWarpSize, Tile::kStages * Tile::kStageBytes}, 1,
                 Tile::kChannels, problem, out);
}

template <class Products, Factors kFactors>
void filter_gradient_by_warps(Executor& exec, const GradientProblem& problem,
                              const TensorView& out) {
  const int64_t width = smaller(out.shape(1), out.shape(2));
  // Multiplying float32 factors takes longer than reading them, so large tiles gain nothing there.
  if constexpr (kFactors != Factors::float32) {
    if (width > 2 * kPanel) return launch_wide<Products, kFactors, 4>(exec, problem, out);
  }
  if (width > kPanel) return launch_wide<Products, kFactors, 2>(exec, problem, out);
  launch_workers(exec, kernel<narrow_filter_gradient_kernel<Products, kFactors>>(),
                 {0, kNarrowWarps * kWarpSize}, kNarrowWarps, kPanel, problem, out);
}

}  // namespace nearfield::gpu
