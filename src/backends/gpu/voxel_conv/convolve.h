#pragma once

// Masked implicit GEMM. A warp has 32 slots, and goes through the cells that they fill, a chunk of
// the input channels at a time. `Products::SlotSums<kFactors, kGroups>` multiplies:
//   Layout                      of the packed filter
//   kWarpsTogether              how many warps have to take the same steps
//   expect(filter)              announces the filter's chunk for the next step
//   take(filter, units, any)    gives a step, so that `units` can be loaded again
//   add(step)
//   for_each_eight(visit)       calls `visit(row, group, sums)`, for a lane's rows from 0 to 3

#include "backends/gpu/voxel_conv/pack_filter.h"
#include "backends/gpu/voxel_conv/store.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kSlotWarps = 4;
/// Of 16 slots in a warp. With 4, too few warps fit to hide the loads.
inline constexpr int kWarpStrips = 2;
/// A lane loads the rows `quad_id()` + 8 i, and of each chunk the units `quad_lane()` + 4 j.
inline constexpr int kLaneRows = 2 * kWarpStrips;

/// The cells that some strips fill.
template <int kStrips>
class FilledCells {
 public:
  NF_DEVICE FilledCells(const voxel::TableView& table, int64_t first_group)
      : table_(table), first_group_(first_group) {}

  /// -1 after the last.
  NF_DEVICE int next() {
    while (bits_ == 0) {
      if (word_ + 1 == table_.words) return -1;
      ++word_;
#pragma unroll
      for (int i = 0; i < kStrips; ++i) bits_ |= table_.mask(word_, first_group_ + i);
    }
    const int bit = lowest_bit(bits_);
    bits_ &= bits_ - 1;
    return (32 * word_) + bit;
  }

 private:
  const voxel::TableView& table_;
  int64_t first_group_;
  int word_ = -1;
  uint32_t bits_ = 0;
};

/// A warp has `kGroups` column groups. In float32 it just fits three blocks to a processor.
template <Factors kFactors, int kGroups, class Sums>
NF_DEVICE void convolve_slots_kernel(Block<kSlotWarps * kWarpSize> block,
                                     const ConvProblem& problem) {
  constexpr int kChunkUnits = Sums::Layout::kChunkUnits;
  constexpr int kLaneUnits = kLaneRows * kChunkUnits / 4;
  const voxel::TableView& table = problem.table;
  const PackedFilter& filter = problem.filter;
  // The last slots fill the most cells, so they start first.
  const unsigned column_blocks = filter.columns / (kGroups * kColumnGroup);
  const unsigned number = block.grid.x - 1 - block.x;
  const auto first_column = static_cast<int>(number % column_blocks) * kGroups * kColumnGroup;
  const int64_t warp = (int64_t{number / column_blocks} * kSlotWarps) + warp_id();
  const int64_t own_slot = (16 * kWarpStrips * warp) + quad_id();

  const auto chunk_of = [&](int cell, int chunk) {
    return reinterpret_cast<const uint4*>(filter.data) +
           (kChunkUnits *
            ((int64_t{(cell * filter.chunks) + chunk} * filter.columns) + first_column));
  };
  const auto load_sources = [&](int cell, int32_t (&sources)[kLaneRows]) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      sources[i] =
          cell < 0 ? -1 : load_constant(table.sources + (cell * table.slots) + own_slot + (8 * i));
    }
  };
  const auto load_units = [&](const int32_t (&sources)[kLaneRows], int chunk,
                              uint4(&units)[kLaneUnits]) {
#pragma unroll
    for (int first = 0; first < kLaneUnits; first += kLaneRows) {
      const int byte = (chunk * kChunkUnits * kUnitBytes) + ((first + quad_lane()) * kUnitBytes);
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        units[first + i] = {};
        if (sources[i] >= 0 && byte < problem.features.row_bytes) {
          units[first + i] =
              load_constant(reinterpret_cast<const uint4*>(problem.features.at(sources[i], byte)));
        }
      }
    }
  };

  // Rows are loaded one step ahead, and their numbers one cell ahead of that.
  constexpr int kTogether = Sums::kWarpsTogether;
  FilledCells<kTogether * kWarpStrips> cells(table, warp / kTogether * kTogether * kWarpStrips);
  int cell = cells.next();
  int next_cell = cells.next();
  int32_t sources[kLaneRows];
  int32_t next_sources[kLaneRows];
  uint4 units[kLaneUnits];
  load_sources(cell, sources);
  load_sources(next_cell, next_sources);
  load_units(sources, 0, units);
  Sums sums;
  sums.expect(chunk_of(larger(cell, 0), 0));
  for (int chunk = 0; cell >= 0;) {
    const bool any = (sources[0] & sources[1] & sources[2] & sources[3]) >= 0;
    const auto step = sums.take(chunk_of(cell, chunk), units, any);
    if (++chunk == filter.chunks) {
      chunk = 0;
      cell = next_cell;
      next_cell = cells.next();
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) sources[i] = next_sources[i];
      load_sources(next_cell, next_sources);
    }
    load_units(sources, chunk, units);
    sums.expect(chunk_of(larger(cell, 0), chunk));
    sums.add(step);
  }

#pragma unroll
  for (int i = 0; i < kLaneRows; ++i) sources[i] = load_constant(table.order + own_slot + (8 * i));
  sums.for_each_eight([&](int row, int group, const std::array<float, 8>& values) {
    const int channel = first_column + (group * kColumnGroup) + (8 * quad_lane());
    if (problem.whole_units) {
      store_eight<kFactors, true>(problem, values, sources[row], channel);
    } else {
      store_eight<kFactors, false>(problem, values, sources[row], channel);
    }
  });
}

template <class Products, Factors kFactors, int kGroups>
void convolve_columns(Executor& exec, const TensorView& filters, ConvProblem problem) {
  using Sums = typename Products::template SlotSums<kFactors, kGroups>;
  constexpr int kColumns = kGroups * kColumnGroup;
  constexpr int kSlots = 16 * kWarpStrips * kSlotWarps;
  Scratch<uint4> memory;
  problem.filter = pack_filter(exec, filters, kFactors, kColumns, memory, typename Sums::Layout{});
  const int64_t blocks = problem.table.slots / kSlots * (problem.filter.columns / kColumns);
  const auto depth = static_cast<double>(filters.shape(0) * filters.shape(1));
  exec.launch("voxel_conv", kernel<convolve_slots_kernel<kFactors, kGroups, Sums>>(),
              {static_cast<unsigned>(blocks), kSlotWarps * kWarpSize, 0,
               kSlots * kColumns * depth / kProductsPerStep},
              problem);
}

/// Packs the filter too.
template <class Products, Factors kFactors>
void convolve_by_warps(Executor& exec, const TensorView& filters, const ConvProblem& problem) {
  if (problem.out_channels <= kColumnGroup)
    return convolve_columns<Products, kFactors, 1>(exec, filters, problem);
  convolve_columns<Products, kFactors, 2>(exec, filters, problem);
}

}  // namespace nearfield::gpu
