#pragma once

// Groups a list's pairs by point, with a stable sort.

#include <bit>
#include <cstdint>
#include <optional>

#include "algorithms/index_array.h"
#include "algorithms/neighbor_lists.h"
#include "algorithms/scratch.h"
#include "core/conv_passes.h"

namespace nearfield {

template <class Exec>
void portable_transpose_list(const Context& ctx, const TensorView& indices,
                             const TensorView& splits, int64_t num_clouds,
                             const std::optional<Tensor>& cargo, const TransposedList& out) {
  Exec exec(ctx);
  const int64_t num_pairs = indices.size();
  const int64_t num_rows = splits.size() - 1;
  const int64_t num_points = out.splits.size() - 1;
  const auto rows_per_cloud = static_cast<int32_t>(num_rows / num_clouds);
  const int64_t points_per_cloud = num_points / num_clouds;
  const IndexArray point_of = IndexArray::of(indices);
  // The point is the low half of a key. The row rides along in the other, which costs less than
  // looking it up afterwards at random.
  auto keys = exec.template scratch<uint64_t>(num_pairs);
  auto slots = exec.template scratch<int32_t>(num_pairs);
  uint64_t* key = keys.get();
  int32_t* slot = slots.get();
  const auto* carried = data_or_null<float>(cargo);
  for_each_slot(exec, "point_keys", splits, num_pairs, [=] NF_HD(int64_t pair, int64_t row) {
    // Loads come before stores, which they could not overtake.
    const int64_t index = point_of.get(pair);
    slot[pair] = carried != nullptr ? bits_as<int32_t>(carried[pair]) : static_cast<int32_t>(pair);
    const bool used = row < num_rows && index >= 0 && index < points_per_cloud;
    const int64_t cloud =
        used && row >= rows_per_cloud ? static_cast<int32_t>(row) / rows_per_cloud : 0;
    const auto new_index = static_cast<uint32_t>(used ? row - (cloud * rows_per_cloud) : -1);
    const auto point =
        static_cast<uint32_t>(used ? (cloud * points_per_cloud) + index : num_points);
    key[pair] = (uint64_t{new_index} << 32) | point;
  });
  exec.sort_by_key(keys, slots, num_pairs,
                   static_cast<int>(std::bit_width(static_cast<uint64_t>(num_points))));

  const uint64_t* sorted_keys = keys.get();
  const int32_t* sorted_slots = slots.get();
  const IndexArray new_indices = IndexArray::of(out.indices);
  const IndexArray order = IndexArray::of(out.order);
  exec.for_each("transposed_pairs", num_pairs, [=] NF_HD(int64_t pair) {
    const int32_t old_slot = sorted_slots[pair];
    new_indices.set(pair, static_cast<int32_t>(sorted_keys[pair] >> 32));
    order.set(pair, old_slot);
  });
  auto* new_splits = out.splits.data<int64_t>();
  exec.for_each(
      "transposed_splits", num_points + 1,
      [=] NF_HD(int64_t point) {
        new_splits[point] = first_where<int64_t>(0, num_pairs, [&](int64_t at) {
          const auto found = static_cast<uint32_t>(sorted_keys[at]);
          const auto wanted = static_cast<uint32_t>(point);
          return found >= wanted;
        });
      },
      50);
}

}  // namespace nearfield
