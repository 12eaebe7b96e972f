#pragma once

// A plain matrix product over an executor, for the portable gradients.

#include <array>
#include <cstdint>

#include "algorithms/conv/problem.h"

namespace nearfield {

/// The most memory for each of the matrices that a portable gradient keeps for a slice of the rows.
inline constexpr int64_t kSliceBytes = 48 << 20;

/// c[part] = a * b, where a part covers `part_depth` of the depth. `b` is [depth, columns] and `c`
/// [parts, rows, columns], both row-major.
template <class T>
struct MatrixProduct {
  static constexpr int kRows = 4;
  static constexpr int kColumns = 8;
  using Block = std::array<std::array<T, kColumns>, kRows>;

  const T* a;
  int64_t a_row_stride, a_depth_stride;
  const T* b;
  T* c;
  int64_t rows, columns, depth, part_depth;
  bool accumulate;  ///< Add to `c`.

  template <class Exec>
  void run(Exec& exec) const {
    const int64_t blocks = ceil_div(rows, kRows) * ceil_div(columns, kColumns);
    exec.for_each("matrix_product", ceil_div(depth, part_depth) * blocks, *this, 10 * part_depth);
  }

  /// A block's columns lie `lanes` apart, so that neighbouring items read neighbouring values.
  NF_INLINE void operator()(int64_t item) const {
    const int64_t lanes = ceil_div(columns, kColumns);
    const int64_t lane = item % lanes;
    const int64_t first_row = item / lanes % ceil_div(rows, kRows) * kRows;
    const int64_t part = item / lanes / ceil_div(rows, kRows);
    const int64_t begin = part * part_depth;
    const int64_t end = smaller(begin + part_depth, depth);
    for (int64_t first = begin; first < end; first += kPairsPerBlock) {
      const Block sums = block(first_row, lane, {first, smaller(first + kPairsPerBlock, end)});
      for (int i = 0; i < kRows * kColumns; ++i) {
        const int64_t row = first_row + (i / kColumns);
        const int64_t column = lane + (i % kColumns * lanes);
        if (row >= rows || column >= columns) continue;
        T& total = c[(((part * rows) + row) * columns) + column];
        total = sums[i / kColumns][i % kColumns] + (accumulate || first > begin ? total : 0);
      }
    }
  }

  [[nodiscard]] NF_INLINE Block block(int64_t first_row, int64_t lane, Range steps) const {
    const int64_t lanes = ceil_div(columns, kColumns);
    Block sums{};
    for (int64_t step = steps.begin; step < steps.end; ++step) {
      std::array<T, kColumns> right;
      for (int j = 0; j < kColumns; ++j) {
        right[j] = b[(step * columns) + smaller(lane + (j * lanes), columns - 1)];
      }
      for (int i = 0; i < kRows; ++i) {
        const T left =
            a[(smaller(first_row + i, rows - 1) * a_row_stride) + (step * a_depth_stride)];
        for (int j = 0; j < kColumns; ++j) sums[i][j] += left * right[j];
      }
    }
    return sums;
  }
};

}  // namespace nearfield
