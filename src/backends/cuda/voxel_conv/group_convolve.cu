// Masked implicit GEMM with `wgmma`. Blocks stay resident and take tiles in turn. One warpgroup
// gathers rows for the cells that a tile fills, on into the next tile, while the others multiply.

#include "backends/cuda/voxel_conv/launches.cuh"
#include "backends/cuda/voxel_conv/tasks.cuh"
#include "backends/cuda/voxel_conv/wgmma.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kStripBytes = kStripSlots * kLineBytes;

/// Each strip of a tile has a warpgroup of its own.
template <int kStripCount, int kColumnCount, int kBlocksPerSm>
struct TileShape {
  static constexpr int kStrips = kStripCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kBlocks = kBlocksPerSm;
  static constexpr int kSlots = kStrips * kStripSlots;
  static constexpr int kThreads = (1 + kStrips) * kGroupThreads;
  static constexpr int kFilterBytes = kColumns * kLineBytes;
  static constexpr int kStageBytes = (kStrips * kStripBytes) + kFilterBytes;
  using Stages = LongestRing<kStageBytes, kBlocks, kMostTasks * sizeof(Task)>;
};

/// A warp gathers one strip. One warp's instructions follow each other too slowly for narrow
/// layers, so with fewer strips than warps, teams take turns at the steps.
template <class Tile>
__device__ void gather(const ConvProblem& problem, const Task* tasks, int num_tasks,
                       typename Tile::Stages& ring) {
  constexpr int kTeams = 4 / Tile::kStrips;
  constexpr int kAhead = 2;  // steps whose sources are loaded at once, a round before their use
  const int strip = warp_id() % Tile::kStrips;
  StepWalk walk(problem, tasks, num_tasks, strip);
  for (int team = warp_id() / Tile::kStrips; team > 0; --team) {
    walk.advance();
    ring.advance();
  }
  Step coming[kAhead];
  const auto load_coming = [&] {
#pragma unroll
    for (Step& step : coming) {
      walk.load(step);
#pragma unroll
      for (int team = 0; team < kTeams; ++team) walk.advance();
    }
  };
  load_coming();
  while (coming[0].filter_line >= 0) {
    Step due[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) due[i] = coming[i];
    load_coming();
#pragma unroll
    for (const Step& step : due) {
      if (step.filter_line < 0) break;
      const uint32_t stage = ring.acquire();
      if (strip == 0 && lane_id() == 0) {
        ring.copy_block(stage + (Tile::kStrips * kStripBytes),
                        problem.filter.data + (int64_t{step.filter_line} * kLineBytes),
                        Tile::kFilterBytes);
      }
      const auto copy = [&]<int kLanes>() {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          copy_lines<kWarpSize, kLanes>(
              stage + (strip * kStripBytes) + (i * kWarpSize * kLineBytes), problem.features,
              step.sources[i], 0, step.first_byte);
        }
      };
      if (step.first_byte >= 0 && problem.features.row_bytes - step.first_byte > kLineBytes / 2) {
        copy.template operator()<8>();
      } else if (step.first_byte >= 0) {
        copy.template operator()<4>();
      }
      ring.copies_issued();
#pragma unroll
      for (int team = 1; team < kTeams; ++team) ring.advance();
    }
  }
  ring.finish_copies();
}

/// Adds the products of one task to a strip's sums.
template <Factors kFactors, class Tile>
__device__ void add_cells(const ConvProblem& problem, const Task& task, int strip,
                          typename Tile::Stages& ring, float4 (&sums)[Tile::kColumns / 8]) {
  const uint32_t own_cells = uniform(task.strip_cells[strip]);
  for (uint32_t cells = uniform(task.cells); cells != 0; cells &= cells - 1) {
    const bool in_strip = (cells & -cells & own_cells) != 0;
#pragma unroll 1
    for (int left = problem.features.row_bytes; left > 0; left -= kLineBytes) {
      const uint32_t stage = ring.receive();
      const uint64_t features = describe(stage + (strip * kStripBytes));
      const uint64_t filter = describe(stage + (Tile::kStrips * kStripBytes));
      // A descriptor counts in units, and a product is two deep.
      const auto run = [&]<int kUnits>() {
        run_products(sums, [&] {
#pragma unroll
          for (int unit = 0; unit < kUnits; unit += 2) {
            start_product<kFactors, false>(sums, features + unit, filter + unit);
          }
        });
      };
      if (in_strip && left > kLineBytes / 2) {
        run.template operator()<8>();
      } else if (in_strip) {
        run.template operator()<4>();
      }
      ring.release();
    }
  }
}

template <Factors kFactors, class Tile>
__device__ void multiply(const ConvProblem& problem, const Task* tasks, int num_tasks,
                         typename Tile::Stages& ring) {
  const int warp = warp_id() - 4;
  for (int first = 0; first < num_tasks; first += problem.table.words) {
    const int32_t* order = problem.table.order + tasks[first].first_slot + (16 * warp) + quad_id();
    const int32_t rows[]{__ldg(order), __ldg(order + 8)};
    float4 sums[Tile::kColumns / 8]{};
#pragma unroll 1
    for (int word = 0; word < problem.table.words; ++word) {
      add_cells<kFactors, Tile>(problem, tasks[first + word], warp / 4, ring, sums);
    }
    const int first_channel = tasks[first].first_column + (8 * quad_lane());
#pragma unroll
    for (int i = 0; i < 2; ++i) {
#pragma unroll
      for (int group = 0; group < Tile::kColumns / kColumnGroup; ++group) {
        store_eight<kFactors, true>(problem, eight_of(&sums[4 * group], i == 1), rows[i],
                                    first_channel + (group * kColumnGroup));
      }
    }
  }
}

template <Factors kFactors, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocks)
    group_convolve_kernel(const __grid_constant__ ConvProblem problem, const int32_t* order) {
  __shared__ Task tasks[kMostTasks];
  const int num_tasks = plan_tasks<Tile>(problem, order, tasks);
  typename Tile::Stages ring((Tile::kStrips * kWarpSize) + 1, 4 * Tile::kStrips);
  if (warp_id() < 4) {
    gather<Tile>(problem, tasks, num_tasks, ring);
  } else {
    multiply<kFactors, Tile>(problem, tasks, num_tasks, ring);
  }
}

template <Factors kFactors, class Tile>
void launch(Executor& exec, const TensorView& filters, ConvProblem problem) {
  const int64_t row_tiles = problem.table.slots / Tile::kSlots;
  const int64_t tiles = row_tiles * ceil_div(problem.out_channels, Tile::kColumns);
  const int64_t resident = Tile::kBlocks * exec.processors();
  const int64_t waves = ceil_div(tiles, resident * (kMostTasks / problem.table.words));
  Scratch<int32_t> order;
  if (tiles > resident && row_tiles <= TileOrder::kMostTiles) {
    order = exec.scratch<int32_t>(row_tiles);
  }
  Scratch<uint4> memory;
  problem.filter = pack_filter(exec, filters, kFactors, Tile::kColumns, memory,
                               LayoutWithOrder{{}, {problem.table, Tile::kStrips, order.get()}});
  exec.launch_global(
      "voxel_conv", group_convolve_kernel<kFactors, Tile>,
      {blocks_for(smaller(tiles, waves * resident), 1), Tile::kThreads, Tile::Stages::kBytes},
      problem, order.get());
}

template <Factors kFactors>
void launch_for_width(Executor& exec, const TensorView& filters, const ConvProblem& problem) {
  // Each block of columns gathers the rows again, which costs about as much as 64 more columns.
  const auto cost = [&](int width) { return ceil_div(problem.out_channels, width) * (width + 64); };
  int best = 32;
  for (const int width : {64, 96, 128, 256}) best = cost(width) < cost(best) ? width : best;
  if (best == 32) return launch<kFactors, TileShape<2, 32, 2>>(exec, filters, problem);
  // The three large tiles are as tall as their sums allow, which shares a filter among more rows.
  const int64_t large_tiles =
      problem.table.slots / (best == 256 ? 128 : 256) * ceil_div(problem.out_channels, best);
  if (best == 64 || large_tiles < exec.processors()) {
    return launch<kFactors, TileShape<2, 64, 2>>(exec, filters, problem);
  }
  if (best == 96) return launch<kFactors, TileShape<4, 96, 1>>(exec, filters, problem);
  if (best == 128) return launch<kFactors, TileShape<4, 128, 1>>(exec, filters, problem);
  launch<kFactors, TileShape<2, 256, 1>>(exec, filters, problem);
}

}  // namespace

void convolve_by_warpgroups(Executor& exec, Factors factors, const TensorView& filters,
                            ConvProblem problem) {
  if (factors == Factors::float16)
    return launch_for_width<Factors::float16>(exec, filters, problem);
  if (factors == Factors::tf32) return launch_for_width<Factors::tf32>(exec, filters, problem);
  launch_for_width<Factors::bfloat16>(exec, filters, problem);
}

}  // namespace nearfield::gpu
