#pragma once

// The gradients of filters and bias are sums over all pairs or rows. Each is split into parts by
// its size alone, and the parts are added in order.

#include <algorithm>
#include <cstdint>

#include "algorithms/voxel_conv/convolve.h"
#include "algorithms/voxel_conv/operands.h"

namespace nearfield::voxel {

/// Terms are summed in runs of this many, so that rounding errors grow slowly.
inline constexpr int64_t kRunLength = 256;

/// Enough parts to occupy a device, whose sums fit into 32 MB.
inline int64_t count_parts(int64_t terms, int64_t sums) {
  constexpr int64_t kMostSums = 4 << 20;
  constexpr int64_t kMostParts = 1024;
  return std::clamp<int64_t>(std::min(terms / kRunLength, kMostSums / sums), 1, kMostParts);
}

template <class T, class Exec>
void add_parts(Exec& exec, const SumOf<T>* parts, int64_t num_parts, const TensorView& result) {
  const int64_t size = result.size();
  T* out = elements_of<T>(result);
  exec.for_each(
      "add_parts", size,
      [=] NF_HD(int64_t i) {
        SumOf<T> sum = 0;
        for (int64_t part = 0; part < num_parts; ++part) {
          sum = add_in_order(sum, parts[(part * size) + i]);
        }
        out[i] = static_cast<T>(sum);
      },
      num_parts);
}

/// The sum over some pairs of one feature times up to `kStrip` gradients.
template <class T>
NF_INLINE Strip<SumOf<T>> sum_pairs(const CellPairs& pairs, int64_t begin, int64_t end,
                                    const T* feature, int64_t in_channels, const T* gradients,
                                    int64_t out_channels, int64_t width) {
  using Sum = SumOf<T>;
  Strip<Sum> total;
  for (int64_t first = begin; first < end; first += kRunLength) {
    Strip<Sum> run;
    for (int64_t at = first; at < smaller(first + kRunLength, end); ++at) {
      const T* row = gradients + (pairs.output(at) * out_channels);
      std::array<Sum, kStrip> terms{};
      if (width == kStrip) {
        for (int i = 0; i < kStrip; ++i) terms[i] = static_cast<Sum>(row[i]);
      } else {
        for (int i = 0; i < kStrip; ++i) terms[i] = i < width ? static_cast<Sum>(row[i]) : 0;
      }
      run.add(static_cast<Sum>(feature[pairs.input(at) * in_channels]), terms.data());
    }
    total.add(1, run.sums.data());
  }
  return total;
}

template <class T, class Exec>
void filter_gradient_elements(Exec& exec, const VoxelFilterGradientArgs& args,
                              const TensorView& out) {
  using Sum = SumOf<T>;
  const PairsView lists = PairsView::of(args, out.shape(0));
  const int64_t in_channels = out.shape(1);
  const int64_t out_channels = out.shape(2);
  const int64_t strips = ceil_div(out_channels, kStrip);
  const int64_t rows = args.out_gradient.shape(0);
  const int64_t num_parts = count_parts(rows, out.size());
  const auto memory = exec.template scratch<Sum>(num_parts * out.size());
  Sum* parts = memory.get();
  const T* features = elements_of<T>(args.features);
  const T* gradients = elements_of<T>(args.out_gradient);
  exec.for_each(
      "voxel_filter_gradient", num_parts * lists.cells * in_channels * strips,
      [=] NF_HD(int64_t item) {
        const int64_t first = (item % strips) * kStrip;
        const int64_t line = item / strips;
        const int64_t part = line / in_channels / lists.cells;
        const CellPairs pairs = lists[static_cast<int>(line / in_channels % lists.cells)];
        const auto width = smaller<int64_t>(out_channels - first, kStrip);
        const Strip<Sum> strip = sum_pairs(
            pairs, pairs.size * part / num_parts, pairs.size * (part + 1) / num_parts,
            features + (line % in_channels), in_channels, gradients + first, out_channels, width);
        for (int i = 0; i < width; ++i) parts[(line * out_channels) + first + i] = strip.sums[i];
      },
      kStrip + (2 * rows / num_parts));
  out.dtype() == args.features.dtype() ? add_parts<T>(exec, parts, num_parts, out)
                                       : add_parts<Sum>(exec, parts, num_parts, out);
}

template <class Exec>
void filter_gradient(const Context& ctx, const VoxelFilterGradientArgs& args,
                     const TensorView& out) {
  Exec exec(ctx);
  with_element_type(args.features.dtype(), [&]<class T>(std::type_identity<T>) {
    filter_gradient_elements<T>(exec, args, out);
  });
}

template <class T, class Exec>
void bias_gradient_elements(Exec& exec, const TensorView& out_gradient, const TensorView& out) {
  using Sum = SumOf<T>;
  const int64_t rows = out_gradient.shape(0);
  const int64_t channels = out.size();
  const int64_t num_parts = count_parts(rows, channels);
  const auto memory = exec.template scratch<Sum>(num_parts * channels);
  Sum* parts = memory.get();
  const T* gradients = elements_of<T>(out_gradient);
  exec.for_each(
      "voxel_bias_gradient", num_parts * channels,
      [=] NF_HD(int64_t item) {
        const int64_t part = item / channels;
        const int64_t end = rows * (part + 1) / num_parts;
        Sum sum = 0;
        for (int64_t row = rows * part / num_parts; row < end; ++row) {
          sum =
              add_in_order(sum, static_cast<Sum>(gradients[(row * channels) + (item % channels)]));
        }
        parts[item] = sum;
      },
      1 + (rows / num_parts));
  add_parts<T>(exec, parts, num_parts, out);
}

template <class Exec>
void bias_gradient(const Context& ctx, const TensorView& out_gradient, const TensorView& out) {
  Exec exec(ctx);
  with_element_type(out.dtype(), [&]<class T>(std::type_identity<T>) {
    bias_gradient_elements<T>(exec, out_gradient, out);
  });
}

}  // namespace nearfield::voxel
