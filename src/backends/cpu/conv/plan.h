#pragma once

// How a convolution is cut up to fit the registers and caches.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "backends/cpu/simd/simd.h"

namespace nearfield::cpu::NF_ISA {

/// Input channels that are summed into the cells together.
struct Slice {
  int first;
  int count;
  int width;      ///< Of a cell: a power of two, and at least `count`.
  int64_t steps;  ///< That the product takes through all cells.
};

/// Vectors of sums that the product keeps in registers together, for each of a few rows.
struct Panel {
  int first;
  int count;
};

inline constexpr int kMaxPanelVectors = kVectorRegisters / 8;

/// As many rows as leave registers for a vector of the filter each, and for one of cells.
constexpr int rows_in_registers(int vectors) { return vectors == kMaxPanelVectors ? 6 : 8; }

/// A whole number of blocks of rows for any panel. Their cells fit the second-level cache, and
/// they are enough to pay for bringing in the filter.
inline constexpr int kTileRows = 48;

/// The product works on whole blocks, so it may read and write this many of a tile's rows.
constexpr int rows_multiplied(int num_rows) { return std::min(num_rows + 7, kTileRows); }

/// The most memory for the packed filter, and the same again for the tiles of all threads.
inline constexpr int64_t kScratchBytes = 24 << 20;

template <class T>
struct ConvPlan {
  static constexpr int kMaxWidth = 128 / sizeof(T);

  int num_cells;
  int first_out, num_out;  ///< The output channels that it covers.
  /// With few output channels, lanes run along the cells, and each channel has a vector of partial
  /// sums. Otherwise a lane is a channel.
  bool lanes_along_cells;
  int num_vectors;  ///< Of sums, for one row.
  std::vector<Slice> slices;
  std::vector<Panel> panels;
  int64_t row_stride;  ///< Between the cells of two rows.

  ConvPlan(int cells, int in_channels, int first, int count)
      : num_cells(cells),
        first_out(first),
        num_out(count),
        lanes_along_cells(count <= kLanes<T> / 2),
        num_vectors(lanes_along_cells ? count : static_cast<int>(ceil_div(count, kLanes<T>))) {
    cut_into_slices(in_channels);
    const auto num_panels = static_cast<int>(ceil_div(num_vectors, kMaxPanelVectors));
    for (int panel = 0, next = 0; panel < num_panels; ++panel) {
      panels.push_back({.first = next, .count = (num_vectors - next) / (num_panels - panel)});
      next += panels.back().count;
    }
    // An odd number of cache lines keeps the rows in different sets of the cache.
    constexpr int64_t kLine = kCacheLine / sizeof(T);
    row_stride = (ceil_div(int64_t{cells} * slices.front().width, kLine) | 1) * kLine;
  }

  /// Values of a row that the product takes in one step.
  [[nodiscard]] int step_size() const { return lanes_along_cells ? kLanes<T> : 1; }

  /// Between the sums of two rows.
  [[nodiscard]] int64_t sums_stride() const { return int64_t{num_vectors} * kLanes<T>; }

  /// Values in the packed filter for one slice.
  [[nodiscard]] int64_t packed_size(const Slice& slice) const {
    return slice.steps * sums_stride();
  }

 private:
  void cut_into_slices(int in_channels) {
    constexpr int kRowBytes = 16 << 10;
    const auto fitting = static_cast<unsigned>(larger<int>(kRowBytes / sizeof(T) / num_cells, 1));
    const int widest = smaller(static_cast<int>(std::bit_floor(fitting)), kMaxWidth);
    for (int first = 0; first < in_channels;) {
      const int left = smaller(in_channels - first, widest);
      // A few channels of zeros cost less than another walk over the pairs.
      auto width = static_cast<int>(std::bit_ceil(static_cast<unsigned>(left)));
      if (width - left > smaller(width / 4, 3)) width /= 2;
      slices.push_back({.first = first,
                        .count = smaller(left, width),
                        .width = width,
                        .steps = ceil_div(int64_t{num_cells} * width, step_size())});
      first += width;
    }
  }
};

}  // namespace nearfield::cpu::NF_ISA
