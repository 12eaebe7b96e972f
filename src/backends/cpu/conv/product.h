#pragma once

// The product of a tile's cells with the filter.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "algorithms/conv/problem.h"
#include "backends/cpu/conv/plan.h"
#include "backends/cpu/executor.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Packs the filter for one step of a panel.
template <class T>
void pack_step(const ConvPlan<T>& plan, const ConvOperands<T>& operands, const Slice& slice,
               const Panel& panel, int64_t step, T* to) {
  std::fill_n(to, panel.count * kLanes<T>, 0);
  const int shift = std::countr_zero(static_cast<unsigned>(slice.width));
  for (int lane = 0; lane < plan.step_size(); ++lane) {
    const int64_t position = (step * plan.step_size()) + lane;
    const int64_t cell = position >> shift;
    const int64_t channel = position & (slice.width - 1);
    if (cell >= plan.num_cells || channel >= slice.count) continue;
    const int64_t row = (cell * operands.in_channels) + slice.first + channel;
    const T* from = operands.filters + (row * operands.out_channels) + plan.first_out;
    if (plan.lanes_along_cells) {
      for (int v = 0; v < panel.count; ++v) to[(v * kLanes<T>)+lane] = from[panel.first + v];
    } else {
      const int first = panel.first * kLanes<T>;
      std::copy_n(from + first, smaller(panel.count * kLanes<T>, plan.num_out - first), to);
    }
  }
}

/// The filter in the order in which the product reads it: by slice, panel, step and vector.
template <class T>
Scratch<T> pack_filter(Executor& exec, const ConvPlan<T>& plan, const ConvOperands<T>& operands) {
  std::vector<int64_t> starts{0};
  for (const Slice& slice : plan.slices) starts.push_back(starts.back() + plan.packed_size(slice));
  auto packed = exec.scratch<T>(starts.back());
  const int64_t slices_per_task = ceil_div(1 << 16, starts[1]);
  exec.for_blocks(std::ssize(plan.slices), slices_per_task, [&](int64_t begin, int64_t end, int) {
    T* to = packed.get() + starts[begin];
    for (int64_t s = begin; s < end; ++s) {
      for (const Panel& panel : plan.panels) {
        for (int64_t step = 0; step < plan.slices[s].steps; ++step, to += panel.count * kLanes<T>) {
          pack_step(plan, operands, plan.slices[s], panel, step, to);
        }
      }
    }
  });
  return packed;
}

/// Some steps of the product of some rows with one panel.
template <class T>
struct ProductBlock {
  const T* cells;
  int64_t cells_stride;
  const T* filter;
  int64_t steps;
  T* sums;
  int64_t sums_stride;
  Range own_cells;       ///< That the steps lie in.
  const Range* reached;  ///< For each row, the cells outside of which it has zeros. May be null.

  [[nodiscard]] NF_INLINE bool is_zero(int first_row, int num_rows) const {
    if (reached == nullptr) return false;
    return std::none_of(reached + first_row, reached + first_row + num_rows, [this](Range row) {
      return row.begin < own_cells.end && row.end > own_cells.begin;
    });
  }
};

/// Adds the product of as many rows as the registers hold.
template <class T, int kVectors, bool kAlongCells>
NF_INLINE void multiply_rows(const ProductBlock<T>& block, int64_t first_row) {
  constexpr int kRows = rows_in_registers(kVectors);
  std::array<std::array<Vec<T>, kVectors>, kRows> sums;
  NF_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Vec<T>{};
  const T* cells = block.cells + (first_row * block.cells_stride);
  const T* filter = block.filter;
  // The first blocks of rows each fetch a part of the filter's next block.
  const T* upcoming =
      filter + (block.steps * kVectors * kLanes<T>)+(
                   smaller<int64_t>(first_row / kRows, kVectors - 1) * block.steps * kLanes<T>);
  for (int64_t step = 0; step < block.steps; ++step) {
    if (!kAlongCells) __builtin_prefetch(upcoming + (step * kLanes<T>), 0, 2);
    std::array<Vec<T>, kVectors> weights;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = load(filter + (v * kLanes<T>));
    NF_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const T* at = cells + (row * block.cells_stride);
      const Vec<T> values = kAlongCells ? load(at) : broadcast(*at);
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = multiply_add(values, weights[v], sums[row][v]);
    }
    cells += kAlongCells ? kLanes<T> : 1;
    filter += kVectors * kLanes<T>;
  }
  NF_UNROLL
  for (int row = 0; row < kRows; ++row) {
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      T* total = block.sums + ((first_row + row) * block.sums_stride) + (v * kLanes<T>);
      store(total, load(total) + sums[row][v]);
    }
  }
}

template <class T, int kVectors = kMaxPanelVectors>
void multiply_block(ProductBlock<T> block, int vectors, bool along_cells, int num_rows) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      multiply_block<T, kVectors - 1>(block, vectors, along_cells, num_rows);
      return;
    }
  }
  for (int row = 0; row < num_rows; row += rows_in_registers(kVectors)) {
    if (block.is_zero(row, rows_in_registers(kVectors))) continue;
    if (along_cells) {
      multiply_rows<T, kVectors, true>(block, row);
    } else {
      multiply_rows<T, kVectors, false>(block, row);
    }
  }
}

/// Adds one slice's product to the sums. It works on whole blocks of rows.
template <class T>
void multiply(const ConvPlan<T>& plan, const Slice& slice, const T* cells, const T* filter,
              int num_rows, T* sums, const Range* reached = nullptr) {
  // This much of a panel stays in the first-level cache while the rows pass. Summing it on its own
  // also keeps rounding errors small.
  constexpr int64_t kSteps = 128;
  const int shift = std::countr_zero(static_cast<unsigned>(slice.width));
  for (const Panel& panel : plan.panels) {
    for (int64_t step = 0; step < slice.steps; step += kSteps) {
      const ProductBlock<T> block{
          .cells = cells + (step * plan.step_size()),
          .cells_stride = plan.row_stride,
          .filter = filter,
          .steps = smaller(kSteps, slice.steps - step),
          .sums = sums + (panel.first * kLanes<T>),
          .sums_stride = plan.sums_stride(),
          .own_cells = {(step * plan.step_size()) >> shift,
                        ((((step + kSteps) * plan.step_size()) - 1) >> shift) + 1},
          .reached = reached};
      multiply_block(block, panel.count, plan.lanes_along_cells, num_rows);
      filter += block.steps * panel.count * kLanes<T>;
    }
  }
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
