#pragma once

// What both backward passes share. Their products have the vectors along a row's cells, which are
// long whatever the channels, and take them a strip at a time.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/conv/plan.h"
#include "backends/cpu/conv/scatter.h"
#include "backends/cpu/conv/tile.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
inline constexpr int64_t kStripWidth = int64_t{kMaxPanelVectors} * kLanes<T>;

/// sums[m][n] = sum over s of left[m][s] * right[s][n], for the n of one strip.
template <class T>
struct StripProduct {
  const T* left;
  int64_t left_row_stride, left_step_stride;
  const T* right;
  int64_t right_stride;
  T* sums;
  int64_t sums_stride;
  int64_t steps;

  /// For an even number of rows.
  template <bool kAdd>
  void run(int64_t num_rows) const {
    int64_t row = 0;
    for (; row + 6 <= num_rows; row += 6) rows<6, kAdd>(row);
    if (num_rows - row == 4) rows<4, kAdd>(row);
    if (num_rows - row == 2) rows<2, kAdd>(row);
  }

 private:
  template <int kRows, bool kAdd>
  NF_INLINE void rows(int64_t first_row) const {
    constexpr int kVectors = kMaxPanelVectors;
    std::array<Vec<T>, size_t{kRows} * kVectors> block;
    NF_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) block[i] = Vec<T>{};
    const T* a = left + (first_row * left_row_stride);
    const T* b = right;
    for (int64_t step = 0; step < steps; ++step, a += left_step_stride, b += right_stride) {
      std::array<Vec<T>, kVectors> strip;
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) strip[v] = load(b + (v * kLanes<T>));
      NF_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        block[i] = multiply_add(broadcast(a[i / kVectors * left_row_stride]), strip[i % kVectors],
                                block[i]);
      }
    }
    T* first = sums + (first_row * sums_stride);
    const int64_t stride = sums_stride;
    NF_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* to = first + (i / kVectors * stride) + (i % kVectors * kLanes<T>);
      store(to, kAdd ? load(to) + block[i] : block[i]);
    }
  }
};

/// A thread's memory for a tile, and the filter as [slice, strip, Cout, kStripWidth].
template <class T>
struct StripLayout {
  ConvShape shape;
  const T* features;
  int64_t in_channels, out_channels;
  int64_t even_out;  ///< `out_channels`, rounded up.
  std::vector<Slice> slices;
  int64_t row_stride;  ///< Between the cells of two rows.

  StripLayout(const ConvArgs& args, const ConvShape& sizes)
      : shape(sizes),
        features(args.features.data<T>()),
        in_channels(args.filters.shape(3)),
        out_channels(args.filters.shape(4)),
        even_out(ceil_div(out_channels, 2) * 2),
        slices(ConvPlan<T>(shape.num_cells, static_cast<int>(in_channels), 0, 1).slices) {
    constexpr int64_t kLine = kCacheLine / sizeof(T);
    row_stride = (ceil_div(num_strips(slices.front()) * kStripWidth<T>, kLine) | 1) * kLine;
  }

  [[nodiscard]] int64_t num_strips(const Slice& slice) const {
    return ceil_div(int64_t{shape.num_cells} * slice.width, kStripWidth<T>);
  }

  [[nodiscard]] int64_t strip_size() const { return even_out * kStripWidth<T>; }

  [[nodiscard]] int64_t filter_size() const {
    int64_t strips = 0;
    for (const Slice& slice : slices) strips += num_strips(slice);
    return strips * strip_size();
  }

  /// The cells of a tile's rows, and then their gradients.
  [[nodiscard]] int64_t tile_size() const { return kTileRows * (row_stride + even_out); }

  [[nodiscard]] T* gradients_in(T* tile) const { return tile + (kTileRows * row_stride); }

  /// Calls `visit(packed, plain)` with the positions in both layouts of the first output channel of
  /// each input channel of a cell.
  template <class Visit>
  void for_each_input(int64_t cell, Visit visit) const {
    int64_t start = 0;
    for (const Slice& slice : slices) {
      for (int64_t c = 0; c < slice.count; ++c) {
        const int64_t column = (cell * slice.width) + c;
        visit(start + (column / kStripWidth<T> * strip_size()) + (column % kStripWidth<T>),
              ((cell * in_channels) + slice.first + c) * out_channels);
      }
      start += num_strips(slice) * strip_size();
    }
  }

  /// Rows without a tap in use get zeros, as does all padding.
  void copy_gradients(const Tile& tile, const Taps<T>& taps, const T* out_gradient, T* to) const {
    std::fill_n(to, kTileRows * even_out, 0);
    for (int row = 0; row < tile.num_rows; ++row) {
      const int32_t* points = taps.point.data();
      const Range own = tile.taps[row];
      if (std::all_of(points + own.begin, points + own.end,
                      [](int32_t point) { return point < 0; }))
        continue;
      std::copy_n(out_gradient + (tile.sources[row].output * out_channels), out_channels,
                  to + (row * even_out));
    }
  }

  [[nodiscard]] ScatterSource<T> source(const Slice& slice) const {
    return ScatterSource<T>::of(features, in_channels, shape, slice);
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
