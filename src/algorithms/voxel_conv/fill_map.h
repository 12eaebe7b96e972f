#pragma once

// A map is made in two rounds of look-ups. The first finds which cells each row fills, which gives
// the rows their slots and the pairs their places. The second looks the filled cells up again and
// writes them there, so that no unsorted table is ever stored.

#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/scratch.h"
#include "algorithms/voxel_conv/site_buckets.h"
#include "algorithms/voxel_conv/slot_order.h"

namespace nearfield::voxel {

/// What a table is made from.
struct TableProblem {
  Sites rows;
  Reach reach;
  SiteBuckets find_source;
  SiteBuckets find_row;  ///< Only used if `rows_repeat`.
  bool rows_repeat;
  int own_cell;  ///< In which a row is its own source, or -1.
  int cells;
};

/// A bit for each cell that a row fills, as [words, rows].
struct RowMasks {
  uint32_t* words;
  int64_t rows;

  [[nodiscard]] NF_INLINE uint32_t& word(int cell, int64_t row) const {
    return words[((cell / 32) * rows) + row];
  }
};

/// Where each pair belongs in the lists: for each list and 32 rows, which of them have a pair, and
/// the place of the first.
struct PairPlaces {
  uint32_t* members = nullptr;
  int64_t* starts = nullptr;
  int32_t* pairs = nullptr;
  int64_t chunks = 0;
  int lists = 0;

  NF_INLINE void write(int list, int32_t source, int32_t row) const {
    const int64_t chunk = (list * chunks) + (row / 32);
    const int64_t place = starts[chunk] + count_bits(members[chunk] & ((1U << (row % 32)) - 1));
    pairs[2 * place] = source;
    pairs[(2 * place) + 1] = row;
  }
};

/// Writes the masks, and returns the rows in the order of their slots.
template <class Exec>
Scratch<int32_t> sort_by_cells(Exec& exec, const TableProblem& problem, const SlotOrder& order,
                               RowMasks masks) {
  auto key_memory = exec.template scratch<uint32_t>(masks.rows);
  auto sorted = exec.template scratch<int32_t>(masks.rows);
  uint32_t* keys = key_memory.get();
  int32_t* rows = sorted.get();
  exec.for_each(
      "find_filled_cells", masks.rows,
      [=] NF_HD(int64_t row) {
        const Site site = problem.rows[row];
        const int own_cell = is_padding(site) ? -1 : problem.own_cell;
        const bool takes_part =
            !is_padding(site) && (!problem.rows_repeat || problem.find_row(site) == row);
        uint32_t word = 0;
        uint32_t groups = 0;
        problem.reach.for_each_cell(site, [&](int cell, bool exists, const Site& partner) {
          if (cell == own_cell || (takes_part && exists && problem.find_source(partner) >= 0)) {
            word |= 1U << (cell % 32);
            groups |= order.group_bit(cell);
          }
          if (cell % 32 == 31 || cell == problem.cells - 1) {
            masks.word(cell, row) = word;
            word = 0;
          }
        });
        keys[row] = order.key(groups);
        rows[row] = static_cast<int32_t>(row);
      },
      10 * problem.cells);
  exec.sort_by_key(key_memory, sorted, masks.rows, order.bits());
  return sorted;
}

template <class Exec>
void place_pairs(Exec& exec, RowMasks masks, PairPlaces places, int64_t* splits) {
  const int64_t count = places.lists * places.chunks;
  exec.for_each(
      "count_pairs", count,
      [=] NF_HD(int64_t item) {
        // Neighbouring items read the same masks.
        const auto list = static_cast<int>(item % places.lists);
        const int64_t chunk = item / places.lists;
        uint32_t members = 0;
        for (int i = 0; i < 32; ++i) {
          const int64_t row = (32 * chunk) + i;
          if (row < masks.rows) members |= ((masks.word(list, row) >> (list % 32)) & 1U) << i;
        }
        places.members[(list * places.chunks) + chunk] = members;
        places.starts[(list * places.chunks) + chunk] = count_bits(members);
      },
      32);
  exec.prefix_sums(places.starts, places.starts, count);
  exec.for_each("pair_splits", places.lists + 1,
                [=] NF_HD(int64_t list) { splits[list] = places.starts[list * places.chunks]; });
}

template <class Exec>
void write_sources(Exec& exec, const TableProblem& problem, RowMasks masks, const int32_t* sorted,
                   PairPlaces places, const CellTable& table) {
  const int64_t slots = table.order.size();
  auto* order = table.order.data<int32_t>();
  auto* sources = table.sources.data<int32_t>();
  exec.for_each(
      "write_sources", slots,
      [=] NF_HD(int64_t slot) {
        const int32_t row = slot < masks.rows ? sorted[slot] : -1;
        order[slot] = row;
        uint32_t word = 0;
        const Site site = problem.rows[larger(row, 0)];
        problem.reach.for_each_cell(site, [&](int cell, bool, const Site& partner) {
          if (cell % 32 == 0 && row >= 0) word = masks.word(cell, row);
          int32_t source = -1;
          if (((word >> (cell % 32)) & 1U) != 0) {
            source = cell == problem.own_cell ? row : problem.find_source(partner);
            if (cell < places.lists) places.write(cell, source, row);
          }
          sources[(cell * slots) + slot] = source;
        });
      },
      10 * problem.cells);
}

template <class Exec>
void merge_masks(Exec& exec, RowMasks masks, const int32_t* sorted, const TensorView& out) {
  const int64_t groups = out.shape(1);
  auto* merged = out.data<int32_t>();
  exec.for_each(
      "merge_masks", out.size(),
      [=] NF_HD(int64_t item) {
        const auto cell = static_cast<int>(32 * (item / groups));
        const int64_t first = (item % groups) * CellTable::kSlotsPerMask;
        uint32_t any = 0;
        for (int i = 0; i < CellTable::kSlotsPerMask; ++i) {
          any |= masks.word(cell, sorted[smaller(first + i, masks.rows - 1)]);
        }
        merged[item] = first < masks.rows ? static_cast<int32_t>(any) : 0;
      },
      CellTable::kSlotsPerMask);
}

/// What follows the masks and the order, for any problem with a `write_sources`. `lists` may be
/// null.
template <class Exec, class Problem>
void write_table(Exec& exec, const Problem& problem, RowMasks masks, const int32_t* sorted,
                 const CellTable& table, const PairLists* lists) {
  PairPlaces places;
  Scratch<uint32_t> members;
  Scratch<int64_t> starts;
  if (lists != nullptr) {
    places.lists = static_cast<int>(lists->splits.size()) - 1;
    places.chunks = ceil_div(masks.rows, 32);
    members = exec.template scratch<uint32_t>(places.lists * places.chunks);
    starts = exec.template scratch<int64_t>((places.lists * places.chunks) + 1);
    places.members = members.get();
    places.starts = starts.get();
    places.pairs = lists->pairs.data<int32_t>();
    place_pairs(exec, masks, places, lists->splits.data<int64_t>());
  }
  write_sources(exec, problem, masks, sorted, places, table);
  merge_masks(exec, masks, sorted, table.masks);
}

template <class Exec>
void fill_table(Exec& exec, const TableProblem& problem, const SlotOrder& order,
                const CellTable& table, const PairLists* lists) {
  const int64_t rows = problem.rows.size();
  const auto words = exec.template scratch<uint32_t>(table.masks.shape(0) * rows);
  const RowMasks masks{.words = words.get(), .rows = rows};
  write_table(exec, problem, masks, sort_by_cells(exec, problem, order, masks).get(), table, lists);
}

template <class Exec>
void fill_map(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
              const KernelGeometry& kernel, const KernelMapParts& map) {
  Exec exec(ctx);
  const SlotOrder order(kernel);
  const auto cells = static_cast<int>(kernel.num_cells());
  BucketMemory input_memory;
  const SiteBuckets input_index = sort_into_buckets(exec, Sites(inputs), input_memory);
  if (map.num_outputs > 0) {
    const TableProblem forward{.rows = Sites(outputs),
                               .reach = {.axes = kernel.axes, .from_coarse = !kernel.coarse_inputs},
                               .find_source = input_index,
                               .find_row = input_index,
                               .rows_repeat = map.submanifold,
                               .own_cell = map.submanifold ? cells / 2 : -1,
                               .cells = cells};
    fill_table(exec, forward, order, map.forward, map.pairs ? &*map.pairs : nullptr);
  } else if (map.pairs) {
    exec.zero(map.pairs->splits.data(), map.pairs->splits.nbytes());
  }
  if (map.backward && map.num_inputs > 0) {
    BucketMemory output_memory;
    const SiteBuckets output_index = sort_into_buckets(exec, Sites(outputs), output_memory);
    const TableProblem backward{.rows = Sites(inputs),
                                .reach = {.axes = kernel.axes, .from_coarse = kernel.coarse_inputs},
                                .find_source = output_index,
                                .find_row = input_index,
                                .rows_repeat = true,
                                .own_cell = -1,
                                .cells = cells};
    fill_table(exec, backward, order, *map.backward, nullptr);
  }
}

template <class Exec>
void clear_unused_pairs(const Context& ctx, const PairLists& lists) {
  Exec exec(ctx);
  const int64_t* used = lists.splits.data<int64_t>() + lists.splits.size() - 1;
  auto* pairs = static_cast<int64_t*>(lists.pairs.data());
  exec.for_each("clear_unused_pairs", lists.pairs.shape(0), [=] NF_HD(int64_t at) {
    if (at >= *used) pairs[at] = 0;
  });
}

}  // namespace nearfield::voxel
