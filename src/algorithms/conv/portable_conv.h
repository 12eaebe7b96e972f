#pragma once

// The convolution straight from its formula: a work item sums a few channels of one output.

#include <array>
#include <cstdint>

#include "algorithms/conv/problem.h"

namespace nearfield {

/// Sums for the output channels [first, first + count).
template <class T>
struct ChannelSums {
  static constexpr int kWidth = 8;

  int first;
  int count;
  std::array<T, kWidth> sums{};

  /// Adds weight * features[point] * filters[cell].
  NF_INLINE void add_cell(const ConvOperands<T>& operands, int64_t point, int64_t cell, T weight) {
    const T* features = operands.features + (point * operands.in_channels);
    const T* filter =
        operands.filters + (cell * operands.in_channels * operands.out_channels) + first;
    std::array<T, kWidth> products{};
    for (int in = 0; in < operands.in_channels; ++in, filter += operands.out_channels) {
      for (int c = 0; c < kWidth; ++c) products[c] += features[in] * filter[smaller(c, count - 1)];
    }
    for (int c = 0; c < kWidth; ++c) sums[c] += weight * products[c];
  }

  NF_INLINE void add_pair(const ConvOperands<T>& operands, const Vec3<int>& size, const Tap<T>& tap,
                          T weight) {
    for_each_corner(tap.sample, size, [&](int cell, T share) {
      if (share != 0) add_cell(operands, tap.point, cell, weight * share);
    });
  }
};

template <class T, class P, class Exec>
void convolve_directly(Exec& exec, const ConvArgs& args, const ConvGeometry<T, P>& geometry,
                       const TensorView& out) {
  using Sums = ChannelSums<T>;
  const auto normalizers = row_normalizers(exec, args, geometry);
  const auto operands = ConvOperands<T>::of(args, normalizers.get(), out);
  const int64_t groups = ceil_div(operands.out_channels, Sums::kWidth);
  exec.for_each(
      "convolve_directly", geometry.num_rows * groups,
      [=] NF_HD(int64_t item) {
        const auto first = static_cast<int>(item % groups) * Sums::kWidth;
        const int count = smaller(operands.out_channels - first, Sums::kWidth);
        const OutputRow<P> row = geometry.output(item / groups);
        const Sampler<T> sampler = geometry.sampler();
        std::array<T, Sums::kWidth> totals{};
        for (int64_t start = row.pairs.begin; start < row.pairs.end; start += kPairsPerBlock) {
          Sums block{.first = first, .count = count};
          for (int64_t pair = start; pair < smaller(start + kPairsPerBlock, row.pairs.end);
               ++pair) {
            const Tap<T> tap = geometry.tap(sampler, row, pair);
            if (tap.point < 0) continue;
            block.add_pair(operands, geometry.size, tap, geometry.feature_weight(row, tap));
          }
          for (int c = 0; c < Sums::kWidth; ++c) totals[c] += block.sums[c];
        }
        for (int c = 0; c < Sums::kWidth; ++c) {
          if (c < count) operands.store(item / groups, first + c, totals[c]);
        }
      },
      5000);
}

template <class Exec>
void portable_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out) {
  Exec exec(ctx);
  with_geometry(args, [&](const auto& geometry) { convolve_directly(exec, args, geometry, out); });
}

}  // namespace nearfield
