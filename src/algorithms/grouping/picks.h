#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "algorithms/index_array.h"
#include "algorithms/strided_layout.h"
#include "algorithms/sums.h"
#include "core/search_args.h"
#include "nearfield/context.h"

namespace nearfield {

/// RowPicks as kernels see them.
struct Picks {
  IndexArray indices;
  int64_t count;
  int64_t cloud_rows;
  int64_t num_rows;  ///< Of all clouds. As a row, it means that nothing is picked.
  Divisor per_cloud;
  Divisor k;

  static Picks of(const RowPicks& picks) {
    return {.indices = IndexArray::of(picks.indices),
            .count = picks.indices.size(),
            .cloud_rows = picks.cloud_rows,
            .num_rows = picks.cloud_rows * picks.num_clouds,
            .per_cloud = Divisor(picks.indices.size() / larger<int64_t>(picks.num_clouds, 1)),
            .k = Divisor(picks.k)};
  }

  [[nodiscard]] NF_INLINE int64_t row(int64_t at) const {
    const int64_t index = indices.get(at);
    if (index < 0 || index >= cloud_rows) return num_rows;
    return (per_cloud.divide(at) * cloud_rows) + index;
  }
};

/// Some channels of a row, which one work item sums in registers. With `kLong`, the sums are
/// compensated, which short ones would only pay for.
template <class T, class Exec, bool kLong = false>
struct RowSums {
  static constexpr int kWidth = Exec::kSerialItems >= 32 ? 32 : 4;

  int64_t first;
  int count;
  std::array<std::conditional_t<kLong, CompensatedSum<T>, T>, kWidth> sums{};

  static Divisor groups_of(int64_t channels) { return Divisor(ceil_div(channels, kWidth)); }

  NF_INLINE RowSums(int64_t group, int64_t channels)
      : first(group * kWidth),
        count(static_cast<int>(smaller<int64_t>(channels - first, kWidth))) {}

  NF_INLINE void add(const T* row, T weight) {
    for_each_channel([&](int i) {
      if constexpr (kLong) {
        sums[i].add(weight * row[first + i]);
      } else {
        sums[i] = add_in_order(sums[i], weight * row[first + i]);
      }
    });
  }

  /// See `CompensatedSum::settle`.
  NF_INLINE void settle() {
    if constexpr (kLong) for_each_channel([&](int i) { sums[i].settle(); });
  }

  NF_INLINE void write(T* row) const {
    for_each_channel([&](int i) {
      if constexpr (kLong) {
        row[first + i] = sums[i].value();
      } else {
        row[first + i] = sums[i];
      }
    });
  }

 private:
  template <class Body>
  NF_INLINE void for_each_channel(Body body) const {
    if (count == kWidth) {
      for (int i = 0; i < kWidth; ++i) body(i);
    } else {
      for (int i = 0; i < kWidth && i < count; ++i) body(i);
    }
  }
};

template <class Exec>
void number_picks(const Context& ctx, const RowPicks& given, const TensorView& rows) {
  const Picks picks = Picks::of(given);
  auto* numbers = rows.data<int64_t>();
  Exec(ctx).for_each("number_picks", picks.count,
                     [=] NF_HD(int64_t i) { numbers[i] = picks.row(i); });
}

template <class Exec>
void fill_unpicked(const Context& ctx, const RowPicks& given, const TensorView& fill,
                   const TensorView& out) {
  const Picks picks = Picks::of(given);
  std::array<std::byte, complex128.itemsize> element{};
  std::memcpy(element.data(), fill.data(), fill.nbytes());
  const int64_t within_element = fill.nbytes() - 1;
  const int64_t row_bytes = out.nbytes() / picks.count;
  auto* bytes = out.data<std::byte>();
  Exec(ctx).for_each("fill_unpicked", picks.count, [=] NF_HD(int64_t i) {
    if (picks.row(i) != picks.num_rows) return;
    for (int64_t at = 0; at < row_bytes; ++at)
      bytes[(i * row_bytes) + at] = element[at & within_element];
  });
}

}  // namespace nearfield
