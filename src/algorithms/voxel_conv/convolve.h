#pragma once

#include <array>
#include <cstdint>

#include "algorithms/voxel_conv/operands.h"

namespace nearfield::voxel {

/// The output channels that one item sums: four SSE registers, and few for a GPU's thread.
inline constexpr int kStrip = 16;

template <class Sum>
struct Strip {
  std::array<Sum, kStrip> sums{};

  NF_INLINE void add(Sum factor, const Sum* terms) {
// GCC would unroll this fully, and then vectorise the caller's loop with shuffles instead.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC unroll 4
#endif
    for (int i = 0; i < kStrip; ++i) sums[i] = add_in_order(sums[i], factor * terms[i]);
  }
};

/// As [strips, cells, Cin, kStrip], in the type of the sums.
template <class T, class Exec, class Stored>
Scratch<SumOf<T>> filter_strips(Exec& exec, Filters<Stored> filters, int64_t strips) {
  const int64_t count = strips * filters.cells * filters.in_channels;
  auto memory = exec.template scratch<SumOf<T>>(count * kStrip);
  SumOf<T>* packed = memory.get();
  exec.for_each(
      "filter_strips", count,
      [=] NF_HD(int64_t item) {
        const int64_t in = item % filters.in_channels;
        const int64_t cell = item / filters.in_channels % filters.cells;
        const int64_t first = item / filters.in_channels / filters.cells * kStrip;
        for (int i = 0; i < kStrip; ++i) {
          packed[(item * kStrip) + i] =
              static_cast<SumOf<T>>(static_cast<T>(filters(cell, in, first + i)));
        }
      },
      2 * kStrip);
  return memory;
}

/// One strip of the row in a slot. Each cell is summed apart, which keeps long sums accurate.
template <class T>
NF_INLINE Strip<SumOf<T>> sum_cells(const TableView& table, int64_t slot, int64_t cells,
                                    const T* features, int64_t channels, const SumOf<T>* filters) {
  using Sum = SumOf<T>;
  Strip<Sum> total;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const int64_t source = table.source(cell, slot);
    if (source < 0) continue;
    Strip<Sum> part;
    for (int64_t in = 0; in < channels; ++in) {
      part.add(static_cast<Sum>(features[(source * channels) + in]),
               filters + (((cell * channels) + in) * kStrip));
    }
    total.add(1, part.sums.data());
  }
  return total;
}

template <class T, class Exec>
void convolve_elements(Exec& exec, const VoxelConvArgs& args, const TensorView& result) {
  using Sum = SumOf<T>;
  const int64_t cells = args.filters.shape(0);
  const int64_t in_channels = args.filters.shape(1);
  const int64_t out_channels = args.filters.shape(2);
  const int64_t strips = ceil_div(out_channels, kStrip);
  const Scratch<Sum> memory = with_filters<T>(
      args.filters, [&](auto filters) { return filter_strips<T>(exec, filters, strips); });
  const Sum* packed = memory.get();
  const int64_t depth = cells * in_channels;
  const TableView table = TableView::of(*args.table);
  const auto epilogue = Epilogue<Sum>::of(args);
  const T* features = elements_of<T>(args.features);
  const T* residual = args.residual ? elements_of<T>(*args.residual) : nullptr;
  T* out = elements_of<T>(result);
  exec.for_each(
      "voxel_conv", result.shape(0) * strips,
      [=] NF_HD(int64_t item) {
        const int64_t slot = item / strips;
        const int64_t first = (item % strips) * kStrip;
        const Strip<Sum> strip =
            sum_cells(table, slot, cells, features, in_channels, packed + (first * depth));
        for (int i = 0; i < kStrip && first + i < out_channels; ++i) {
          const int64_t at = (table.order[slot] * out_channels) + first + i;
          const Sum added = residual != nullptr ? static_cast<Sum>(residual[at]) : 0;
          out[at] = static_cast<T>(epilogue(strip.sums[i], first + i, added));
        }
      },
      depth + kStrip);
}

template <class Exec>
void convolve(const Context& ctx, const VoxelConvArgs& args, const TensorView& out) {
  Exec exec(ctx);
  with_element_type(out.dtype(),
                    [&]<class T>(std::type_identity<T>) { convolve_elements<T>(exec, args, out); });
}

}  // namespace nearfield::voxel
