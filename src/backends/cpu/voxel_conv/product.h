#pragma once

// The register-blocked product that the convolution and the filters' gradient share.

#include <array>
#include <cstdint>

#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA::sparse {

/// A block of sums takes three quarters of the registers, and the factors take the rest.
inline constexpr int kBlockRows = 6;
inline constexpr int kPanelVectors = kVectorRegisters / 8;

template <class Sum>
inline constexpr int64_t kPanelWidth = int64_t{kPanelVectors} * kLanes<Sum>;

/// sums[row] += left(row, step) * right[step], summed over the steps, for a panel of columns.
template <class Sum>
struct Product {
  /// left(row, step) is `left[row][first_step + step]`, or if it is `kAcross`,
  /// `left[0][step * left_stride + row]`.
  const Sum* const* left;
  int64_t first_step, left_stride;
  const Sum* right;
  int64_t right_stride;
  Sum* const* sums;
  int64_t first_column;  ///< Of the sums.
  int64_t steps;
  /// Rows of the next product. Each block of rows starts to load some bytes of as many of them.
  const void* const* upcoming = nullptr;
  int64_t upcoming_begin = 0, upcoming_end = 0;
};

template <class Sum, bool kAcross, int kRows, int kVectors>
NF_INLINE void multiply_block(const Product<Sum>& product, int64_t first_row) {
  std::array<const Sum*, kRows> left;
  std::array<std::array<Vec<Sum>, kVectors>, kRows> sums;
  NF_UNROLL
  for (int row = 0; row < kRows; ++row) {
    left[row] = kAcross ? product.left[0] + first_row + row
                        : product.left[first_row + row] + product.first_step;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[row][v] = Vec<Sum>{};
  }
  for (int64_t at = product.upcoming_begin; at < product.upcoming_end; at += kCacheLine) {
    NF_UNROLL
    for (int row = 0; row < kRows; ++row) {
      __builtin_prefetch(static_cast<const char*>(product.upcoming[first_row + row]) + at, 0, 2);
    }
  }
  const Sum* right = product.right;
  const int64_t stride = kAcross ? product.left_stride : 1;
  NF_PRAGMA(GCC unroll 2)
  for (int64_t at = 0; at < product.steps * stride; at += stride) {
    std::array<Vec<Sum>, kVectors> factors;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) factors[v] = load(right + (v * kLanes<Sum>));
    NF_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec<Sum> value = broadcast(left[row][at]);
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = multiply_add(value, factors[v], sums[row][v]);
    }
    right += product.right_stride;
  }
  NF_UNROLL
  for (int row = 0; row < kRows; ++row) {
    Sum* total = product.sums[first_row + row] + product.first_column;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(total + (v * kLanes<Sum>), load(total + (v * kLanes<Sum>)) + sums[row][v]);
    }
  }
}

/// For an even number of rows.
template <class Sum, bool kAcross, int kVectors = kPanelVectors>
__attribute__((noinline)) void multiply(const Product<Sum> product, int64_t rows, int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      multiply<Sum, kAcross, kVectors - 1>(product, rows, vectors);
      return;
    }
  }
  int64_t row = 0;
  // Two rows alone would wait for their own sums, so eight end as two blocks of four.
  for (; rows - row >= kBlockRows && rows - row != 8; row += kBlockRows) {
    multiply_block<Sum, kAcross, kBlockRows, kVectors>(product, row);
  }
  for (; rows - row >= 4; row += 4) multiply_block<Sum, kAcross, 4, kVectors>(product, row);
  if (row < rows) multiply_block<Sum, kAcross, 2, kVectors>(product, row);
}

}  // namespace nearfield::cpu::NF_ISA::sparse
NF_END_ISA
