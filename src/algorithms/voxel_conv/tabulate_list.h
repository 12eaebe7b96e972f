#pragma once

// A table from a neighbour list that names each pair's cell, with the steps of fill_map.h.

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/voxel_conv/fill_map.h"

namespace nearfield::voxel {

struct ListProblem {
  IndexArray indices, kernel_index;
  const int64_t* splits;
  int64_t num_pairs, rows_per_cloud, points_per_cloud, first_row;
  int cells;

  /// Calls `visit(cell, source)` for the pairs that name a point and a cell.
  template <class Visit>
  NF_INLINE void for_each_pair(int64_t row, Visit visit) const {
    const Range pairs = split_range(splits, row, num_pairs);
    const int64_t first_point = (first_row + row) / rows_per_cloud * points_per_cloud;
    for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
      const int64_t index = indices.get(pair);
      const int64_t cell = kernel_index.get(pair);
      if (index < 0 || index >= points_per_cloud || cell < 0 || cell >= cells) continue;
      visit(static_cast<int>(cell), static_cast<int32_t>(first_point + index));
    }
  }
};

template <class Exec>
void write_sources(Exec& exec, const ListProblem& problem, RowMasks masks, const int32_t* sorted,
                   PairPlaces places, const CellTable& table) {
  const int64_t slots = table.order.size();
  auto* order = table.order.data<int32_t>();
  auto* sources = table.sources.data<int32_t>();
  exec.for_each("clear_sources", table.sources.size(), [=] NF_HD(int64_t at) { sources[at] = -1; });
  exec.for_each(
      "write_listed_sources", slots,
      [=] NF_HD(int64_t slot) {
        const int32_t row = slot < masks.rows ? sorted[slot] : -1;
        order[slot] = row;
        if (row < 0) return;
        problem.for_each_pair(row, [&](int cell, int32_t source) {
          sources[(cell * slots) + slot] = source;
          if (cell < places.lists) places.write(cell, source, row);
        });
      },
      2 * problem.cells);
}

/// Without `kSorts` the rows keep their order.
template <class Exec, bool kSorts>
bool tabulate_list(const Context& ctx, const CellList& list, const CellTable& table,
                   const PairLists* lists) {
  Exec exec(ctx);
  const ListProblem problem{.indices = IndexArray::of(list.indices),
                            .kernel_index = IndexArray::of(list.kernel_index),
                            .splits = list.splits.data<int64_t>(),
                            .num_pairs = list.indices.size(),
                            .rows_per_cloud = list.rows_per_cloud,
                            .points_per_cloud = list.points_per_cloud,
                            .first_row = list.first_row,
                            .cells = static_cast<int>(list.kernel.num_cells())};
  const SlotOrder order(list.kernel);
  const int64_t num_rows = list.splits.size() - 1;
  const auto words = exec.template scratch<uint32_t>(table.masks.shape(0) * num_rows);
  const RowMasks masks{.words = words.get(), .rows = num_rows};
  auto key_memory = exec.template scratch<uint32_t>(num_rows);
  auto sorted = exec.template scratch<int32_t>(num_rows);
  const auto flag = exec.template scratch<int64_t>(1);
  uint32_t* keys = key_memory.get();
  int32_t* rows = sorted.get();
  int64_t* any_repeat = flag.get();
  exec.zero(any_repeat, sizeof(int64_t));
  exec.for_each(
      "find_listed_cells", num_rows,
      [=] NF_HD(int64_t row) {
        for (int cell = 0; cell < problem.cells; cell += 32) masks.word(cell, row) = 0;
        uint32_t groups = 0;
        uint32_t repeated = 0;
        problem.for_each_pair(row, [&](int cell, int32_t) {
          repeated |= masks.word(cell, row) & (1U << (cell % 32));
          masks.word(cell, row) |= 1U << (cell % 32);
          groups |= order.group_bit(cell);
        });
        if (repeated != 0) Exec::atomic_max(any_repeat, 1);
        keys[row] = kSorts ? order.key(groups) : 0;
        rows[row] = static_cast<int32_t>(row);
      },
      2 * problem.cells);
  if (exec.read(any_repeat) != 0) return false;
  if (kSorts) exec.sort_by_key(key_memory, sorted, num_rows, order.bits());
  write_table(exec, problem, masks, sorted.get(), table, lists);
  return true;
}

}  // namespace nearfield::voxel
