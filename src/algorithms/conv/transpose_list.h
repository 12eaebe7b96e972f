#pragma once

// Groups a list's pairs by point, with a stable sort.

#include <bit>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "core/conv_passes.h"

namespace nearfield {

template <class Exec>
void portable_transpose_list(const Context& ctx, const TensorView& indices, const TensorView& rows,
                             int64_t num_rows, int64_t num_clouds, const TransposedList& out) {
  Exec exec(ctx);
  const int64_t num_pairs = indices.size();
  const int64_t num_points = out.splits.size() - 1;
  const auto rows_per_cloud = static_cast<int32_t>(num_rows / num_clouds);
  const int64_t points_per_cloud = num_points / num_clouds;
  const IndexArray point_of = IndexArray::of(indices);
  const auto* row_of = rows.data<int32_t>();
  auto keys = exec.template scratch<uint32_t>(num_pairs);
  auto slots = exec.template scratch<int32_t>(num_pairs);
  uint32_t* key = keys.get();
  int32_t* slot = slots.get();
  exec.for_each(
      "point_keys", num_pairs,
      [=] NF_HD(int64_t pair) {
        const int64_t index = point_of.get(pair);
        const int32_t row = row_of[pair];
        const bool used = row >= 0 && index >= 0 && index < points_per_cloud;
        const int32_t cloud = used && row >= rows_per_cloud ? row / rows_per_cloud : 0;
        key[pair] = static_cast<uint32_t>(used ? (cloud * points_per_cloud) + index : num_points);
        slot[pair] = static_cast<int32_t>(pair);
      },
      2);
  exec.sort_by_key(keys, slots, num_pairs,
                   static_cast<int>(std::bit_width(static_cast<uint64_t>(num_points))));

  const uint32_t* sorted_keys = keys.get();
  const int32_t* sorted_slots = slots.get();
  const IndexArray new_indices = IndexArray::of(out.indices);
  const IndexArray order = IndexArray::of(out.order);
  exec.for_each(
      "transposed_pairs", num_pairs,
      [=] NF_HD(int64_t pair) {
        const int64_t point = sorted_keys[pair];
        const int32_t row = point < num_points ? row_of[sorted_slots[pair]] : -1;
        new_indices.set(pair, row < rows_per_cloud ? row : row % rows_per_cloud);
        order.set(pair, sorted_slots[pair]);
      },
      4);
  auto* splits = out.splits.data<int64_t>();
  exec.for_each(
      "transposed_splits", num_points + 1,
      [=] NF_HD(int64_t point) {
        const auto least = static_cast<uint32_t>(point);
        splits[point] = first_where<int64_t>(0, num_pairs,
                                             [&](int64_t at) { return sorted_keys[at] >= least; });
      },
      50);
}

}  // namespace nearfield
