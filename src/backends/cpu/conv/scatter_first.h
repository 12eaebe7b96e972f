#pragma once

// The general method: sum each row's features into the filter's cells, then multiply by the filter.
// The cells exist for one tile and one slice of the channels at a time.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>

#include "backends/cpu/conv/product.h"
#include "backends/cpu/conv/scatter.h"
#include "backends/cpu/conv/tile.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class ScatterFirst final : public TileMethod<T> {
 public:
  /// For `num_out` output channels from `first_out` on.
  ScatterFirst(Executor& exec, const ConvOperands<T>& operands, const ConvShape& shape,
               int first_out, int num_out)
      : operands_(operands),
        shape_(shape),
        plan_(shape.num_cells, operands.in_channels, first_out, num_out),
        filter_(pack_filter(exec, plan_, operands)) {}

  [[nodiscard]] Range channels() const override {
    return {.begin = plan_.first_out, .end = plan_.first_out + plan_.num_out};
  }

  [[nodiscard]] int64_t num_values() const override {
    return kTileRows * (plan_.sums_stride() + plan_.row_stride);
  }

  int64_t sum(const Taps<T>& taps, std::span<const Range> rows, T* values) const override {
    const auto num_rows = static_cast<int>(rows.size());
    T* cells = values + (kTileRows * plan_.sums_stride());
    std::fill_n(values, rows_multiplied(num_rows) * plan_.sums_stride(), 0);
    // On flat ground, whole planes of cells stay zero.
    std::array<Range, kTileRows> reached{};
    for (int row = 0; row < num_rows; ++row) reached[row] = reached_cells(taps, rows[row]);
    const T* filter = filter_.get();
    for (const Slice& slice : plan_.slices) {
      fill_cells(slice, taps, rows, cells);
      multiply(plan_, slice, cells, filter, num_rows, values, reached.data());
      filter += plan_.packed_size(slice);
    }
    if (plan_.lanes_along_cells) {
      for (int row = 0; row < num_rows; ++row) add_up_lanes(values + (row * plan_.sums_stride()));
    }
    return plan_.sums_stride();
  }

 private:
  [[nodiscard]] Range reached_cells(const Taps<T>& taps, Range row) const {
    int32_t first = kLargest<int32_t>;
    int32_t last = 0;
    for (int64_t i = row.begin; i < row.end; ++i) {
      first = smaller(taps.cell[i], first);
      last = larger(taps.cell[i], last);
    }
    return {.begin = first,
            .end = last + shape_.corners.offset(7 & ~shape_.corners.single_axes) + 1};
  }

  void fill_cells(const Slice& slice, const Taps<T>& taps, std::span<const Range> rows,
                  T* cells) const {
    const auto source =
        ScatterSource<T>::of(operands_.features, operands_.in_channels, shape_, slice);
    const Scatter<T> scatter = scatter_for(source, slice.width);
    const auto num_rows = static_cast<int>(rows.size());
    for (int row = 0; row < rows_multiplied(num_rows); ++row, cells += plan_.row_stride) {
      std::fill_n(cells, slice.steps * plan_.step_size(), 0);
      if (row < num_rows) scatter(source, taps, rows[row], cells);
    }
  }

  void add_up_lanes(T* sums) const {
    for (int64_t c = 0; c < plan_.num_out; ++c) {
      sums[c] = std::accumulate(sums + (c * kLanes<T>), sums + ((c + 1) * kLanes<T>), T{0});
    }
  }

  ConvOperands<T> operands_;
  ConvShape shape_;
  ConvPlan<T> plan_;
  Scratch<T> filter_;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
