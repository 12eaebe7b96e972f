#pragma once

// Brings together the positions that pick the same target, in their own order.

#include <bit>
#include <cstdint>

#include "algorithms/indexing/rows.h"
#include "algorithms/portable.h"
#include "algorithms/scratch.h"

namespace nearfield {

/// A batch of positions, sorted by key. Those that are out of range come last.
struct SortedPositions {
  int64_t first = 0;
  Divisor count;
  const int32_t* order = nullptr;  ///< Counted from `first`.
  const void* keys = nullptr;
  bool wide_keys = false;

  [[nodiscard]] NF_INLINE int64_t position(int64_t slot) const { return first + order[slot]; }

  /// Whether the slot has the target of the one before. There may be no such slots.
  [[nodiscard]] NF_INLINE bool repeats(int64_t slot) const {
    if (slot == 0 || slot == count.value()) return false;
    const auto* wide = static_cast<const uint64_t*>(keys);
    const auto* narrow = static_cast<const uint32_t*>(keys);
    return wide_keys ? wide[slot] == wide[slot - 1] : narrow[slot] == narrow[slot - 1];
  }
};

template <class Key, class Exec>
Scratch<void> sort_positions(Exec& exec, const PickedRows& rows, int64_t first, int64_t count,
                             Scratch<int32_t>& order) {
  auto keys = exec.template scratch<Key>(count);
  order = exec.template scratch<int32_t>(count);
  Key* key_of = keys.get();
  int32_t* numbers = order.get();
  exec.for_each(
      "target_keys", count,
      [=] NF_HD(int64_t i) {
        const RowTarget target = rows.locate(first + i);
        key_of[i] = static_cast<Key>(target.byte_offset == kNoRow ? rows.num_keys : target.key);
        numbers[i] = static_cast<int32_t>(i);
      },
      4);
  exec.sort_by_key(keys, order, count, static_cast<int>(std::bit_width(rows.num_keys)));
  return keys;
}

/// Calls `apply(SortedPositions)` batch by batch. Taking them in order keeps the order of writes,
/// and bounds the scratch memory.
template <class Exec, class Apply>
void for_sorted_positions(Exec& exec, const PickedRows& rows, Apply apply) {
  constexpr int64_t kBatch = 1 << 24;
  const bool wide = rows.num_keys > kLargest<uint32_t>;
  for (int64_t first = 0; first < rows.positions.value(); first += kBatch) {
    const int64_t count = smaller(rows.positions.value() - first, kBatch);
    Scratch<int32_t> order;
    const Scratch<void> keys = wide ? sort_positions<uint64_t>(exec, rows, first, count, order)
                                    : sort_positions<uint32_t>(exec, rows, first, count, order);
    apply(SortedPositions{.first = first,
                          .count = Divisor(count),
                          .order = order.get(),
                          .keys = keys.get(),
                          .wide_keys = wide});
  }
}

}  // namespace nearfield
