#pragma once

// The method for many channels in and few out: multiply each point's features by every cell of the
// filter, then interpolate those products. A pair then reads a few values for each corner, where
// scattering would read and write all input channels.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "backends/cpu/conv/product.h"
#include "backends/cpu/conv/tile.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class MultiplyFirst final : public TileMethod<T> {
 public:
  /// Whether this is the faster method, and its products take little memory beside the pairs.
  static bool suits(const ConvOperands<T>& operands, const ConvShape& shape, int64_t num_rows,
                    int64_t num_pairs) {
    const int64_t columns = int64_t{shape.num_cells} * operands.out_channels;
    if (operands.out_channels > kMaxOut || operands.in_channels < kLeastIn || columns < kLanes<T>) {
      return false;
    }
    const int64_t row_bytes = (ceil_div(columns, kLanes<T>) * kVectorBytes);
    const int64_t bytes = (shape.num_points + kTileRows + (2 * operands.in_channels)) * row_bytes;
    const int64_t feature_bytes = shape.num_points * operands.in_channels * sizeof(T);
    const bool most_points_count = (shape.num_points - num_rows) * columns <= 8 * num_pairs;
    return most_points_count && bytes <= kScratchBytes + (28 * num_pairs) + feature_bytes;
  }

  MultiplyFirst(Executor& exec, const ConvOperands<T>& operands, const ConvShape& shape)
      : num_out_(operands.out_channels), corners_(shape.corners) {
    // The products are a convolution with one cell, whose outputs are all cells' outputs.
    const int columns = shape.num_cells * num_out_;
    const auto filter = exec.scratch<T>(int64_t{operands.in_channels} * columns);
    const T* from = operands.filters;
    for (int64_t cell = 0; cell < shape.num_cells; ++cell) {
      for (int64_t in = 0; in < operands.in_channels; ++in, from += num_out_) {
        std::copy_n(from, num_out_, filter.get() + (in * columns) + (cell * num_out_));
      }
    }
    ConvOperands<T> flattened = operands;
    flattened.filters = filter.get();
    flattened.out_channels = columns;
    multiply_points(exec, flattened, shape.num_points);
  }

  [[nodiscard]] Range channels() const override { return {.begin = 0, .end = num_out_}; }

  [[nodiscard]] int64_t num_values() const override { return int64_t{kTileRows} * kMaxOut; }

  int64_t sum(const Taps<T>& taps, std::span<const Range> rows, T* values) const override {
    for (const Range& row : rows) {
      if (corners_.has(7)) {
        interpolate<true>(taps, row, values);
      } else {
        interpolate<false>(taps, row, values);
      }
      values += kMaxOut;
    }
    return kMaxOut;
  }

 private:
  static constexpr int kMaxOut = std::min(4, kLanes<T>);
  static constexpr int kLeastIn = 16;  ///< Where the two methods measured the same.

  void multiply_points(Executor& exec, const ConvOperands<T>& operands, int64_t num_points) {
    const ConvPlan<T> plan(1, operands.in_channels, 0, operands.out_channels);
    const auto packed = pack_filter(exec, plan, operands);
    const int64_t num_tiles = ceil_div(num_points, kTileRows);
    stride_ = plan.sums_stride();
    products_ = exec.scratch<T>((num_tiles * kTileRows * stride_) + kMaxOut);
    std::fill_n(products_.get() + (num_tiles * kTileRows * stride_), kMaxOut, 0);
    // Threads that start on the same huge page would each clear one.
    const auto tiles_per_task = clamped<int64_t>(num_tiles / 64, 4, 128);
    const Tasks tasks = exec.plan(num_tiles, tiles_per_task);
    const auto memory = exec.scratch<T>(tasks.num_workers * kTileRows * plan.row_stride);
    tasks.run([&](int64_t begin, int64_t end, int worker) {
      T* inputs = memory.get() + (worker * kTileRows * plan.row_stride);
      for (int64_t first = begin * kTileRows; first < end * kTileRows; first += kTileRows) {
        const auto num_rows = smaller<int64_t>(num_points - first, kTileRows);
        T* products = products_.get() + (first * stride_);
        std::fill_n(products, kTileRows * stride_, 0);
        const T* filter = packed.get();
        for (const Slice& slice : plan.slices) {
          std::fill_n(inputs, kTileRows * plan.row_stride, 0);
          for (int64_t row = 0; row < num_rows; ++row) {
            std::copy_n(operands.features + ((first + row) * operands.in_channels) + slice.first,
                        slice.count, inputs + (row * plan.row_stride));
          }
          multiply(plan, slice, inputs, filter, kTileRows, products);
          filter += plan.packed_size(slice);
        }
      }
    });
  }

  /// Lanes past the last channel sum the next cell's products, to no effect.
  template <bool kAllCorners>
  void interpolate(const Taps<T>& taps, Range row, T* sums) const {
    using Outputs = VectorOf<T, kMaxOut>;
    const Corners corners = corners_;
    const int64_t num_out = num_out_;
    const auto first_corner = [&](int64_t i) {
      return products_.get() + (taps.point[i] * stride_) + (taps.cell[i] * num_out);
    };
    std::array<Outputs, 4> totals{};
    for (int64_t i = row.begin; i < row.end; ++i) {
      const T* later = first_corner(i + kPairsAhead);
      NF_UNROLL
      for (const int corner : {0, 3, 4, 7})
        __builtin_prefetch(later + (corners.offset(corner) * num_out));
      if (taps.point[i] < 0) continue;
      const T* first = first_corner(i);
      NF_UNROLL
      for (int corner = 0; corner < 8; ++corner) {
        if (!kAllCorners && !corners.has(corner)) continue;
        totals[corner % 4] +=
            taps.share[corner][i] * load<T, kMaxOut>(first + (corners.offset(corner) * num_out));
      }
    }
    store(sums, (totals[0] + totals[1]) + (totals[2] + totals[3]));
  }

  int num_out_;
  Corners corners_;
  int64_t stride_ = 0;  ///< Between the products of two points.
  Scratch<T> products_;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
