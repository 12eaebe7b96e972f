#pragma once

// Adds values to the rows that picked them, with the same bits on every device: the picks are
// sorted by row and summed in their own order. Where one row has a whole block of them, that block
// is summed by itself first, which keeps the longest chain short. Long rows are compensated.

#include <bit>
#include <cstdint>

#include "algorithms/grouping/picks.h"
#include "algorithms/scratch.h"

namespace nearfield {

/// Some picks, sorted by row, with what they add to it.
template <class T>
struct SortedPicks {
  static constexpr int32_t kBlock = 256;

  Picks picks;
  int64_t first;
  int32_t count;
  const uint32_t* rows;
  const int32_t* order;  ///< Counted from `first`.
  const T* values;
  const T* weights;  ///< May be null.
  int64_t channels;

  template <class Sums>
  NF_INLINE void add(Sums& sums, int32_t slot) const {
    const int64_t at = first + order[slot];
    sums.add(values + (picks.k.divide(at) * channels), weights != nullptr ? weights[at] : 1);
  }

  /// Whether a block starts at the slot, and belongs to one row.
  [[nodiscard]] NF_INLINE bool starts_whole_block(int32_t slot) const {
    return slot % kBlock == 0 && slot + kBlock <= count && rows[slot] == rows[slot + kBlock - 1] &&
           int64_t{rows[slot]} != picks.num_rows;
  }

  /// Adds all picks of the row, which start at the slot, to what earlier ones have left in `out`.
  template <class Sums>
  NF_INLINE void sum_row(Sums sums, int64_t row, int32_t slot, const T* block_sums, T* out) const {
    if (first > 0) sums.add(out + (row * channels), 1);
    while (slot < count && int64_t{rows[slot]} == row) {
      if (starts_whole_block(slot)) {
        sums.add(block_sums + (slot / kBlock * channels), 1);
        sums.settle();
        slot += kBlock;
      } else {
        add(sums, slot++);
      }
    }
    sums.write(out + (row * channels));
  }
};

template <class T, class Exec>
void add_sorted_picks(Exec& exec, const SortedPicks<T>& sorted, T* out) {
  using Sums = RowSums<T, Exec>;
  using LongSums = RowSums<T, Exec, true>;
  constexpr int32_t kBlock = SortedPicks<T>::kBlock;
  const int64_t channels = sorted.channels;
  const Divisor groups = Sums::groups_of(channels);
  const auto memory = exec.template scratch<T>(sorted.count / kBlock * channels);
  T* block_sums = memory.get();
  exec.for_each(
      "sum_blocks", sorted.count / kBlock * groups.value(),
      [=] NF_HD(int64_t item) {
        LongSums sums(groups.split(item), channels);
        const auto begin = static_cast<int32_t>(item * kBlock);
        if (!sorted.starts_whole_block(begin)) return;
        for (int32_t slot = begin; slot < begin + kBlock; ++slot) sorted.add(sums, slot);
        sums.write(block_sums + (item * channels));
      },
      200);
  exec.for_each(
      "sum_rows", sorted.picks.num_rows * groups.value(),
      [=] NF_HD(int64_t item) {
        const int64_t group = groups.split(item);
        const int32_t slot =
            first_where(0, sorted.count, [&](int32_t at) { return sorted.rows[at] >= item; });
        if (slot <= sorted.count - kBlock && sorted.rows[slot + kBlock - 1] == item) {
          sorted.sum_row(LongSums(group, channels), item, slot, block_sums, out);
        } else {
          sorted.sum_row(Sums(group, channels), item, slot, block_sums, out);
        }
      },
      200);
}

template <class T, class Exec>
void spread_rows_as(Exec& exec, const Picks& picks, const T* values, const T* weights,
                    const TensorView& out) {
  constexpr int64_t kBatch = 1 << 26;  // bounds the scratch memory
  for (int64_t first = 0; first == 0 || first < picks.count; first += kBatch) {
    const int64_t count = smaller(picks.count - first, kBatch);
    auto rows = exec.template scratch<uint32_t>(count);
    auto order = exec.template scratch<int32_t>(count);
    uint32_t* row = rows.get();
    int32_t* number = order.get();
    exec.for_each(
        "picked_rows", count,
        [=] NF_HD(int64_t i) {
          row[i] = static_cast<uint32_t>(picks.row(first + i));
          number[i] = static_cast<int32_t>(i);
        },
        2);
    exec.sort_by_key(rows, order, count, std::bit_width<uint64_t>(picks.num_rows));
    const SortedPicks<T> sorted{.picks = picks,
                                .first = first,
                                .count = static_cast<int32_t>(count),
                                .rows = rows.get(),
                                .order = order.get(),
                                .values = values,
                                .weights = weights,
                                .channels = out.shape(1)};
    add_sorted_picks(exec, sorted, out.data<T>());
  }
}

template <class Exec>
void spread_rows(const Context& ctx, const RowPicks& picks, const TensorView& values,
                 const std::optional<Tensor>& weights, const TensorView& out) {
  Exec exec(ctx);
  const auto run = [&]<class T>(T) {
    spread_rows_as(exec, Picks::of(picks), values.data<T>(), data_or_null<T>(weights), out);
  };
  out.dtype() == float32 ? run(float{}) : run(double{});
}

}  // namespace nearfield
