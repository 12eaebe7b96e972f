#pragma once

// Max and average pooling. The gradient gathers over the inputs' table, so it needs no atomics.

#include <array>
#include <cstdint>

#include "algorithms/voxel_conv/operands.h"

namespace nearfield::voxel {

/// The channels of one item: cache lines for a CPU's thread, and one load for a GPU's.
template <class Exec>
inline constexpr int kPoolWidth = Exec::kSerialItems > 64 ? 64 : 4;

/// Some channels of the row in one slot.
struct PoolItem {
  int64_t slot, first, count;

  template <int kWidth>
  static NF_INLINE PoolItem of(int64_t item, int64_t channels) {
    const int64_t pieces = ceil_div(channels, kWidth);
    const int64_t first = item % pieces * kWidth;
    return {item / pieces, first, smaller<int64_t>(channels - first, kWidth)};
  }
};

template <class Sum>
NF_INLINE bool is_the_maximum(Sum value, Sum maximum) {
  return value == maximum || std::isnan(value);
}

template <class T, class Exec>
void pool_elements(Exec& exec, const KernelPoolArgs& args, const TensorView& result) {
  using Sum = SumOf<T>;
  constexpr int kWidth = kPoolWidth<Exec>;
  const TableView table = TableView::of(args.map->forward);
  const int64_t cells = args.map->forward.sources.shape(0);
  const int64_t channels = result.shape(1);
  const bool is_mean = args.options.reduce == KernelReduction::mean;
  const T* features = elements_of<T>(args.features);
  T* out = elements_of<T>(result);
  exec.for_each(
      "kernel_pool", result.shape(0) * ceil_div(channels, kWidth),
      [=] NF_HD(int64_t item) {
        const PoolItem own = PoolItem::of<kWidth>(item, channels);
        std::array<Sum, kWidth> pooled{};
        int pairs = 0;
        for (int64_t cell = 0; cell < cells; ++cell) {
          const int64_t source = table.source(cell, own.slot);
          if (source < 0) continue;
          const T* from = features + (source * channels) + own.first;
          for (int i = 0; i < kWidth && i < own.count; ++i) {
            const auto value = static_cast<Sum>(from[i]);
            const bool wins = pairs == 0 || value > pooled[i] || std::isnan(value);
            const Sum maximum = wins ? value : pooled[i];
            pooled[i] = is_mean ? add_in_order(pooled[i], value) : maximum;
          }
          ++pairs;
        }
        const auto divisor = static_cast<Sum>(is_mean ? larger(pairs, 1) : 1);
        T* to = out + (table.order[own.slot] * channels) + own.first;
        for (int i = 0; i < kWidth && i < own.count; ++i)
          to[i] = static_cast<T>(pooled[i] / divisor);
      },
      cells * 10);
}

/// For each output the number of its pairs, for a mean, or else its slot.
template <class Exec>
Scratch<int32_t> describe_outputs(Exec& exec, const KernelMapParts& map, bool is_mean) {
  const TableView table = TableView::of(map.forward);
  const int64_t cells = is_mean ? map.forward.sources.shape(0) : 0;
  auto memory = exec.template scratch<int32_t>(map.num_outputs);
  int32_t* numbers = memory.get();
  exec.for_each(
      "describe_outputs", map.num_outputs,
      [=] NF_HD(int64_t slot) {
        int32_t pairs = 0;
        for (int64_t cell = 0; cell < cells; ++cell) pairs += table.source(cell, slot) >= 0 ? 1 : 0;
        numbers[table.order[slot]] = is_mean ? pairs : static_cast<int32_t>(slot);
      },
      1 + cells);
  return memory;
}

template <class T>
struct PoolGradient {
  using Sum = SumOf<T>;

  TableView outputs;
  const int32_t* numbers;  ///< From `describe_outputs`.
  const T *features, *pooled, *gradients;
  int64_t channels;
  KernelPoolOptions options;

  /// What one channel of an input gets from an output that it has a pair with.
  [[nodiscard]] NF_INLINE Sum share(int64_t input, int64_t output, int64_t channel) const {
    const auto gradient = static_cast<Sum>(gradients[(output * channels) + channel]);
    if (options.reduce == KernelReduction::mean)
      return gradient / static_cast<Sum>(numbers[output]);
    const auto maximum = static_cast<Sum>(pooled[(output * channels) + channel]);
    const auto attains = [&](int64_t row) {
      return is_the_maximum(static_cast<Sum>(features[(row * channels) + channel]), maximum);
    };
    if (!attains(input)) return 0;
    // The input itself is in one of the cells, and so ends the search.
    for (int64_t cell = 0; options.ties == Ties::first; ++cell) {
      const int64_t other = outputs.source(cell, numbers[output]);
      if (other == input) break;
      if (other >= 0 && attains(other)) return 0;
    }
    return gradient;
  }
};

template <class T, class Exec>
void pool_gradient_elements(Exec& exec, const KernelPoolArgs& args, const TensorView& result) {
  using Sum = SumOf<T>;
  constexpr int kWidth = kPoolWidth<Exec>;
  const KernelMapParts& map = *args.map;
  const Scratch<int32_t> numbers =
      describe_outputs(exec, map, args.options.reduce == KernelReduction::mean);
  const int64_t channels = result.shape(1);
  const PoolGradient<T> problem{.outputs = TableView::of(map.forward),
                                .numbers = numbers.get(),
                                .features = elements_of<T>(args.features),
                                .pooled = elements_of<T>(args.out),
                                .gradients = elements_of<T>(args.out_gradient),
                                .channels = channels,
                                .options = args.options};
  const TableView table = TableView::of(map.of_inputs());
  const int64_t cells = map.forward.sources.shape(0);
  T* out = elements_of<T>(result);
  exec.for_each(
      "kernel_pool_gradient", result.shape(0) * ceil_div(channels, kWidth),
      [=] NF_HD(int64_t item) {
        const PoolItem own = PoolItem::of<kWidth>(item, channels);
        const int64_t input = table.order[own.slot];
        std::array<Sum, kWidth> sums{};
        for (int64_t cell = 0; cell < cells; ++cell) {
          const int64_t output = table.source(cell, own.slot);
          for (int i = 0; i < kWidth && i < own.count && output >= 0; ++i) {
            sums[i] = add_in_order(sums[i], problem.share(input, output, own.first + i));
          }
        }
        T* to = out + (input * channels) + own.first;
        for (int i = 0; i < kWidth && i < own.count; ++i) to[i] = static_cast<T>(sums[i]);
      },
      cells * 40);
}

template <class Exec>
void pool(const Context& ctx, const KernelPoolArgs& args, const TensorView& out) {
  Exec exec(ctx);
  with_element_type(out.dtype(),
                    [&]<class T>(std::type_identity<T>) { pool_elements<T>(exec, args, out); });
}

template <class Exec>
void pool_gradient(const Context& ctx, const KernelPoolArgs& args, const TensorView& out) {
  Exec exec(ctx);
  with_element_type(out.dtype(), [&]<class T>(std::type_identity<T>) {
    pool_gradient_elements<T>(exec, args, out);
  });
}

}  // namespace nearfield::voxel
