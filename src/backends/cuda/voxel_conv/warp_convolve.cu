// Masked implicit GEMM with `mma`, by warps that share nothing but the L1 cache.
//
// A product may take its depth in any order, as long as both factors agree. So a lane loads one
// unit of a row straight from global memory, and uses it as its share of two fragments.

#include "backends/cuda/voxel_conv/products.cuh"
#include "backends/cuda/voxel_conv/store.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kWarps = 4;
constexpr int kStrips = 2;  // of 16 slots in a warp; with 4, too few warps fit to hide the loads
constexpr int kChunkBytes = 4 * kUnitBytes;  // a unit for each lane of a quad

/// The cells that a warp's slots fill.
class FilledCells {
 public:
  __device__ FilledCells(const voxel::TableView& table, int64_t first_group)
      : table_(table), first_group_(first_group) {}

  /// -1 after the last.
  __device__ int next() {
    while (bits_ == 0) {
      if (word_ + 1 == table_.words) return -1;
      ++word_;
#pragma unroll
      for (int i = 0; i < kStrips; ++i) bits_ |= table_.mask(word_, first_group_ + i);
    }
    const int bit = __ffs(static_cast<int>(bits_)) - 1;
    bits_ &= bits_ - 1;
    return (32 * word_) + bit;
  }

 private:
  const voxel::TableView& table_;
  int64_t first_group_;
  int word_ = -1;
  uint32_t bits_ = 0;
};

/// A warp has `kGroups` column groups.
template <Factors kFactors, int kGroups>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    warp_convolve_kernel(const __grid_constant__ ConvProblem problem) {
  constexpr int kRows = 2 * kStrips;  // of a lane
  constexpr int kFragments = 4 * kGroups;
  const voxel::TableView& table = problem.table;
  const PackedFilter& filter = problem.filter;
  // The last slots fill the most cells, so they start first.
  const unsigned column_blocks = filter.columns / (kGroups * kColumnGroup);
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const auto first_column = static_cast<int>(block % column_blocks) * kGroups * kColumnGroup;
  const int64_t first_strip = ((int64_t{block / column_blocks} * kWarps) + warp_id()) * kStrips;
  const int64_t own_slot = (16 * first_strip) + quad_id();

  const auto load_sources = [&](int cell, int32_t (&sources)[kRows]) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      sources[i] = cell < 0 ? -1 : __ldg(table.sources + (cell * table.slots) + own_slot + (8 * i));
    }
  };
  const auto load_units = [&](const int32_t (&sources)[kRows], int chunk, uint4(&units)[kRows]) {
    const int byte = (chunk * kChunkBytes) + (quad_lane() * kUnitBytes);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      units[i] = {};
      if (sources[i] >= 0 && byte < problem.features.row_bytes) {
        units[i] = __ldg(reinterpret_cast<const uint4*>(problem.features.at(sources[i], byte)));
      }
    }
  };

  // Rows are loaded one step ahead, and their numbers one cell ahead of that.
  FilledCells cells(table, first_strip);
  int cell = cells.next();
  int next_cell = cells.next();
  int32_t sources[kRows];
  int32_t next_sources[kRows];
  uint4 units[kRows];
  load_sources(cell, sources);
  load_sources(next_cell, next_sources);
  load_units(sources, 0, units);
  float4 sums[kStrips][kFragments]{};
  for (int chunk = 0; cell >= 0;) {
    const auto* columns =
        reinterpret_cast<const uint4*>(filter.data) + lane_id() +
        (4 * ((int64_t{(cell * filter.chunks) + chunk} * filter.columns) + first_column));
    uint4 weights[kFragments];
#pragma unroll
    for (int j = 0; j < kFragments; ++j) weights[j] = __ldg(columns + (j * kWarpSize));
    Factor<kFactors, 4> left[kStrips][2];
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const uint4 upper = units[2 * i];
      const uint4 lower = units[(2 * i) + 1];
      left[i][0] = Factor<kFactors, 4>(upper.x, lower.x, upper.y, lower.y);
      left[i][1] = Factor<kFactors, 4>(upper.z, lower.z, upper.w, lower.w);
    }
    if (++chunk == filter.chunks) {
      chunk = 0;
      cell = next_cell;
      next_cell = cells.next();
#pragma unroll
      for (int i = 0; i < kRows; ++i) sources[i] = next_sources[i];
      load_sources(next_cell, next_sources);
    }
    load_units(sources, chunk, units);
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      const Factor<kFactors, 2> right[2]{Factor<kFactors, 2>(weights[j].x, weights[j].y),
                                         Factor<kFactors, 2>(weights[j].z, weights[j].w)};
#pragma unroll
      for (int i = 0; i < kStrips; ++i) add_products(sums[i][j], left[i], right);
    }
  }

#pragma unroll
  for (int i = 0; i < kRows; ++i) sources[i] = __ldg(table.order + own_slot + (8 * i));
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const float4* own = &sums[i / 2][4 * group];
      const int channel = first_column + (group * kColumnGroup) + (8 * quad_lane());
      if (problem.whole_units) {
        store_eight<kFactors, true>(problem, own, i % 2 == 1, sources[i], channel);
      } else {
        store_eight<kFactors, false>(problem, own, i % 2 == 1, sources[i], channel);
      }
    }
  }
}

template <Factors kFactors, int kGroups>
void launch(Executor& exec, const TensorView& filters, ConvProblem problem) {
  constexpr int kColumns = kGroups * kColumnGroup;
  Scratch<uint4> memory;
  problem.filter = pack_filter(exec, filters, kFactors, kChunkBytes, kColumns, memory);
  const int64_t blocks =
      problem.table.slots / (16 * kStrips * kWarps) * (problem.filter.columns / kColumns);
  exec.launch("voxel_conv", warp_convolve_kernel<kFactors, kGroups>,
              {static_cast<unsigned>(blocks), kWarps * kWarpSize}, problem);
}

}  // namespace

void convolve_by_warps(Executor& exec, Factors factors, const TensorView& filters,
                       ConvProblem problem) {
  with_factors(factors, [&]<Factors kFactors>() {
    if (problem.out_channels <= kColumnGroup) return launch<kFactors, 1>(exec, filters, problem);
    launch<kFactors, 2>(exec, filters, problem);
  });
}

}  // namespace nearfield::gpu
