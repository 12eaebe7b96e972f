#pragma once

// Hands each segment's values to its rows. They are only copied, so their size is all that counts.

#include <cstdint>
#include <optional>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "algorithms/segments/strips.h"
#include "algorithms/strided_layout.h"

namespace nearfield::segment {

template <class T, class Strip>
struct Expansion {
  /// The rows of one work item, which share a search of the splits.
  static constexpr int64_t kRun = 16;

  const T* values;
  const int64_t* positions;
  const int64_t* splits;  ///< Null if there are ids.
  IndexArray ids;
  T* out;
  int64_t num_segments, num_rows, channels;
  Divisor strips;

  NF_INLINE void operator()(int64_t run) const {
    const int64_t first = strips.split(run) * Strip::kWidth;
    const auto lanes = static_cast<int>(smaller<int64_t>(Strip::kWidth, channels - first));
    const int64_t end = smaller((run + 1) * kRun, num_rows);
    int64_t segment = -1;
    for (int64_t row = run * kRun; row < end;) {
      Range rows{row, row + 1};
      if (splits == nullptr) {
        segment = ids.get(row);
        if (const int64_t soon = ids.get(smaller(row + kRun, num_rows - 1));
            Strip::kBatch == 1 && is_segment(soon)) {
          Strip::announce(values + (soon * channels) + first, lanes * sizeof(T));
        }
      } else {
        const bool is_next =
            segment >= 0 && segment + 1 < num_segments && splits[segment + 2] > row;
        segment = is_next ? segment + 1 : split_of(splits, num_segments, row);
        if (row < splits[0]) segment = -1;
        if (is_segment(segment)) rows.end = clamped(splits[segment + 1], row + 1, end);
      }
      copy(segment, rows, first, lanes);
      row = rows.end;
    }
  }

 private:
  [[nodiscard]] NF_INLINE bool is_segment(int64_t number) const {
    return number >= 0 && number < num_segments;
  }

  NF_INLINE void copy(int64_t segment, Range rows, int64_t first, int lanes) const {
    const auto each_row = [&](auto value) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        Strip::write(out + (row * channels) + first, lanes,
                     [&](int lane) -> T { return value(row, lane); });
      }
    };
    if (!is_segment(segment)) return each_row([](int64_t, int) { return T{0}; });
    const auto own = Strip::read(values + (segment * channels) + first);
    if (positions == nullptr) return each_row([&](int64_t, int lane) { return own[lane]; });
    const auto chosen = Strip::read(positions + (segment * channels) + first);
    each_row([&](int64_t row, int lane) {
      const T value = own[lane];
      return chosen[lane] == row ? value : T{0};
    });
  }
};

template <class T, class Exec>
void expand_as(Exec& exec, const TensorView& values, const TensorView& indices, bool are_splits,
               const int64_t* positions, const TensorView& out) {
  using Real = std::conditional_t<sizeof(T) == 2, Float16,
                                  std::conditional_t<sizeof(T) == 4, float, double>>;
  const int64_t channels = out.shape(1);
  with_strip<Real, Exec>(channels, {values.data(), positions, out.data()}, [&]<class Strip>(Strip) {
    using Kernel = Expansion<T, Strip>;
    const int64_t strips = ceil_div(channels, Strip::kWidth);
    const Kernel kernel{static_cast<const T*>(values.data()),
                        positions,
                        are_splits ? indices.data<int64_t>() : nullptr,
                        IndexArray::of(indices),
                        static_cast<T*>(out.data()),
                        values.shape(0),
                        out.shape(0),
                        channels,
                        Divisor(strips)};
    exec.for_each("expand_segments", ceil_div(out.shape(0), Kernel::kRun) * strips, kernel,
                  Kernel::kRun * (4 + (smaller<int64_t>(channels, Strip::kWidth) / 8)));
  });
}

template <class Exec>
void expand(const Context& ctx, const TensorView& values, const TensorView& indices,
            bool are_splits, const std::optional<Tensor>& positions, const TensorView& out) {
  Exec exec(ctx);
  const auto* chosen = data_or_null<int64_t>(positions);
  if (out.dtype().itemsize == 2)
    return expand_as<uint16_t>(exec, values, indices, are_splits, chosen, out);
  if (out.dtype().itemsize == 4)
    return expand_as<uint32_t>(exec, values, indices, are_splits, chosen, out);
  expand_as<uint64_t>(exec, values, indices, are_splits, chosen, out);
}

}  // namespace nearfield::segment
