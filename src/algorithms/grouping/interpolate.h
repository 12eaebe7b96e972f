#pragma once

// The two sums that read picked rows: over the picks, and over the channels.

#include <cstdint>

#include "algorithms/grouping/picks.h"

namespace nearfield {

/// A plain float32 sum of so many equal terms is off by about 1e-5.
inline constexpr int64_t kShortSum = 1024;

template <bool kLong, class T, class Exec>
void interpolate_as(Exec& exec, const Picks& picks, const T* features, const T* weights,
                    const TensorView& result) {
  using Sums = RowSums<T, Exec, kLong>;
  const int64_t channels = result.shape(1);
  const int64_t k = picks.k.value();
  const Divisor groups = Sums::groups_of(channels);
  T* out = result.data<T>();
  exec.for_each(
      "interpolate", result.shape(0) * groups.value(),
      [=] NF_HD(int64_t item) {
        Sums sums(groups.split(item), channels);
        for (int64_t at = item * k; at < (item + 1) * k; ++at) {
          const int64_t row = picks.row(at);
          if (row != picks.num_rows) sums.add(features + (row * channels), weights[at]);
          if (kLong && (at - (item * k)) % 64 == 0) sums.settle();
        }
        sums.write(out + (item * channels));
      },
      10 * (k + 1));
}

template <class T, class Exec>
void dot_rows_as(Exec& exec, const Picks& picks, const TensorView& table, const T* values, T* out) {
  const int64_t channels = table.shape(1);
  const T* features = table.data<T>();
  exec.for_each(
      "dot_rows", picks.count,
      [=] NF_HD(int64_t at) {
        const int64_t row = picks.row(at);
        const T* value = values + (picks.k.divide(at) * channels);
        T sum = 0;
        for (int64_t i = 0; i < channels && row != picks.num_rows; ++i) {
          sum = add_in_order(sum, value[i] * features[(row * channels) + i]);
        }
        out[at] = sum;
      },
      channels + 5);
}

template <class Exec>
void interpolate(const Context& ctx, const RowPicks& picks, const TensorView& features,
                 const TensorView& weights, const TensorView& out) {
  Exec exec(ctx);
  const auto run = [&]<class T>(T) {
    const auto sum =
        picks.k > kShortSum ? interpolate_as<true, T, Exec> : interpolate_as<false, T, Exec>;
    sum(exec, Picks::of(picks), features.data<T>(), weights.data<T>(), out);
  };
  out.dtype() == float32 ? run(float{}) : run(double{});
}

template <class Exec>
void dot_rows(const Context& ctx, const RowPicks& picks, const TensorView& features,
              const TensorView& values, const TensorView& out) {
  Exec exec(ctx);
  const auto run = [&]<class T>(T) {
    dot_rows_as(exec, Picks::of(picks), features, values.data<T>(), out.data<T>());
  };
  out.dtype() == float32 ? run(float{}) : run(double{});
}

}  // namespace nearfield
