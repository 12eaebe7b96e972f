// Kernel maps in one round of look-ups, of which a submanifold needs only half. They are stored by
// row, listed as pairs from there, and then moved to the slots that the sort has given the rows.

#include <algorithm>
#include <bit>
#include <utility>

#include "algorithms/voxel_conv/slot_order.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/voxel_conv/map_steps.h"
#include "backends/gpu/voxel_conv/site_slots.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = CellTable::kSlotMultiple;
constexpr int kMovedCells = 8;  // whose loads are in flight at once

/// Scratch memory may be 32 bytes a row and 64 MB. The hash table, and after it the sort, take 18
/// bytes a row and 16 MB of that. The rest is for the masks and the spare lines of `FoundSources`.
constexpr int64_t kRestPerRow = 14;
constexpr int64_t kRestBytes = 44'000'000;
constexpr int64_t kMostSparseBuckets = 1 << 19;

NF_DEVICE int64_t own_row(const BlockPlace& block) {
  return (int64_t{block.x} * kThreads) + thread_id();
}

NF_DEVICE void insert_sites_kernel(Block<kThreads> block, const SiteSlots& table) {
  table.insert(own_row(block));
}

struct LookUps {
  voxel::Sites rows;
  voxel::Reach reach;
  SiteSlots sources;
  SiteSlots repeats;  ///< Of the rows, if `rows_repeat`.
  bool rows_repeat;
  bool submanifold;
};

/// A thread has one row, and the cells of one line along the last axis.
NF_DEVICE void look_up_kernel(Block<kThreads> block, const LookUps& problem,
                              const FoundSources& found) {
  const int64_t row = own_row(block);
  if (row >= found.rows) return;
  const voxel::Reach& reach = problem.reach;
  const voxel::Site site = problem.rows[row];
  if (voxel::is_padding(site)) return;
  voxel::Site partner = site;
  bool exists = !problem.rows_repeat || !problem.repeats.is_repeat(row);
  const unsigned line_cell[]{block.z / reach.axes[1].size, block.z % reach.axes[1].size, block.y};
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    exists = reach.partner(axis, site[1 + axis], line_cell[axis], partner[1 + axis]) && exists;
  }
  const int length = reach.axes[3].size;
  const auto first = static_cast<int>((block.z * block.grid.y) + block.y) * length;
  const int centre = problem.submanifold ? found.cells / 2 : found.cells;
  for (int k = 0; k < length && first + k <= centre; ++k) {
    const int cell = first + k;
    if (cell == centre) {
      found.add(cell, row, static_cast<int32_t>(row));
    } else if (reach.partner(3, site[4], k, partner[4]) && exists) {
      const int32_t source = problem.sources.find(partner);
      if (source < 0) continue;
      found.add(cell, row, source);
      if (problem.submanifold) found.add(found.cells - 1 - cell, source, static_cast<int32_t>(row));
    }
  }
}

NF_DEVICE void slot_keys_kernel(Block<kThreads> block, const FoundSources& found,
                                const voxel::SlotOrder& order, uint32_t* keys, int32_t* rows) {
  const int64_t row = own_row(block);
  if (row >= found.rows) return;
  uint32_t groups = found.cells > 32 ? 0 : found.filled(0, row);
  if (found.cells > 32) {
    for (int first = 0; first < found.cells; first += 32) {
      for (uint64_t bits = found.filled(first, row); bits != 0;) {
        groups |= order.group_bit(first + pop_bit(bits));
      }
    }
  }
  keys[row] = order.key(groups);
  rows[row] = static_cast<int32_t>(row);
}

/// A thread has one slot, and `kMovedCells` of the cells from `begin` to `end`.
NF_DEVICE void move_sources_kernel(Block<kThreads> block, const FoundSources& found,
                                   const int32_t* sorted, int begin, int end, int32_t* order,
                                   int32_t* masks) {
  const int64_t slot = own_row(block);
  const int first = begin + (static_cast<int>(block.y) * kMovedCells);
  const int32_t row = slot < found.rows ? sorted[slot] : -1;
  const bool has_masks = found.masks != nullptr;
  uint32_t mask = row < 0 ? 0 : has_masks ? found.mask(first, row) : ~0U;
  int32_t sources[kMovedCells];
#pragma unroll
  for (int i = 0; i < kMovedCells; ++i) {
    const bool is_there = first + i < end && ((mask >> ((first + i) % 32)) & 1U) != 0;
    sources[i] = is_there ? found.line(first + i)[row] : -1;
  }
#pragma unroll
  for (int i = 0; i < kMovedCells; ++i) {
    if (first + i < end) found.table[((first + i) * found.slots) + slot] = sources[i];
  }
  if (first == 0) order[slot] = row;
  if (has_masks && first % 32 != 0) return;
  if (!has_masks) {
    mask = 0;
#pragma unroll
    for (int i = 0; i < kMovedCells; ++i) mask |= sources[i] >= 0 ? 1U << ((first + i) % 32) : 0;
  }
  constexpr int kLanes = CellTable::kSlotsPerMask;
  const auto any =
      static_cast<int32_t>(warp_reduce<kLanes>(mask, [](uint32_t a, uint32_t b) { return a | b; }));
  if (slot % kLanes != 0) return;
  int32_t* word = masks + (((first / 32 * found.slots) + slot) / kLanes);
  if (has_masks) {
    *word = any;
  } else {
    GlobalAtomics::set_bits(word, any);
  }
}

/// `lists` may be null. It frees the `buckets` of the problem's sources before it sorts.
void fill_table(ShortSortExecutor& exec, const LookUps& problem, Scratch<uint4>& buckets,
                const voxel::SlotOrder& order, const CellTable& table, const PairLists* lists) {
  const int64_t rows = problem.rows.size();
  const int64_t slots = table.order.size();
  const auto cells = static_cast<int>(table.sources.shape(0));
  const int64_t lines_of_room = (kRestPerRow + (kRestBytes / slots)) / 4;
  const int64_t words = table.masks.shape(0) < lines_of_room ? table.masks.shape(0) : 0;
  // The cells that a thread moves have to lie in one word.
  const auto room = static_cast<unsigned>(lines_of_room - words);
  const auto spare_lines = std::min<int>(
      room < kMovedCells ? std::bit_floor(room) : room / kMovedCells * kMovedCells, cells);
  const auto spare = exec.scratch<int32_t>(spare_lines * slots);
  const auto masks = words > 0 ? exec.scratch<uint32_t>(words * rows) : nullptr;
  const FoundSources found{.table = table.sources.data<int32_t>(),
                           .spare = spare.get(),
                           .masks = masks.get(),
                           .rows = rows,
                           .slots = slots,
                           .cells = cells,
                           .spare_lines = spare_lines};
  const unsigned blocks = blocks_for(slots, kThreads);
  if (words > 0) {
    exec.zero(masks.get(), words * rows * 4);
  } else {
    exec.zero(table.masks.data(), table.masks.nbytes());
    for (const auto& [lines, count] :
         {std::pair(found.table, cells), std::pair(found.spare, spare_lines)}) {
      exec.fill(lines, 0xff, count * slots * 4);
    }
  }
  const auto& axes = problem.reach.axes;
  const int planes = axes[0].size * axes[1].size;
  const Extent lines(blocks, axes[2].size, problem.submanifold ? (planes / 2) + 1 : planes);
  exec.launch("look_up", kernel<look_up_kernel>(), {lines, kThreads}, problem, found);
  buckets.reset();
  if (lists != nullptr) list_pairs(exec, found, *lists);

  auto keys = exec.scratch<uint32_t>(rows);
  auto sorted = exec.scratch<int32_t>(rows);
  exec.launch("slot_keys", kernel<slot_keys_kernel>(), {blocks, kThreads}, found, order, keys.get(),
              sorted.get());
  exec.sort_by_key(keys, sorted, rows, order.bits());
  for (int begin = 0; begin < cells; begin += spare_lines) {
    const int end = std::min(begin + spare_lines, cells);
    exec.launch("move_sources", kernel<move_sources_kernel>(),
                {Extent(blocks, blocks_for(end - begin, kMovedCells)), kThreads}, found,
                sorted.get(), begin, end, table.order.data<int32_t>(), table.masks.data<int32_t>());
  }
}

}  // namespace

SiteSlots SiteSlots::of(Executor& exec, const voxel::Sites& sites, Memory& memory) {
  // Most look-ups are for empty sites, and end at a bucket with a gap. So a table is at most a
  // quarter full, or half if it is large.
  const auto rows = static_cast<uint64_t>(sites.size());
  auto buckets = static_cast<int64_t>(std::bit_ceil(rows));
  const int64_t flag_units = ceil_div(sites.size(), sizeof(uint4));
  const bool is_large = buckets > kMostSparseBuckets;
  if (is_large) buckets /= 2;
  const auto zeroed = [&](int64_t units) {
    auto found = exec.scratch<uint4>(units);
    exec.zero(found.get(), units * sizeof(uint4));
    return found;
  };
  // A small table has both in one allocation, which saves a launch.
  memory.buckets = zeroed(buckets + (is_large ? 0 : flag_units));
  memory.repeats = is_large ? zeroed(flag_units) : memory.buckets;
  SiteSlots table(sites);
  table.buckets_ = memory.buckets.get();
  table.repeats_ = reinterpret_cast<bool*>(memory.repeats.get() + (is_large ? 0 : buckets));
  table.last_bucket_ = static_cast<uint32_t>(buckets - 1);
  table.row_bits_ = static_cast<uint32_t>(std::bit_ceil(rows + 1) - 1);
  exec.launch("insert_sites", kernel<insert_sites_kernel>(),
              {blocks_for(sites.size(), kThreads), kThreads}, table);
  return table;
}

void tuned_fill_map(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                    const KernelGeometry& kernel, const KernelMapParts& map) {
  ShortSortExecutor exec(ctx);
  const voxel::SlotOrder order(kernel);
  SiteSlots::Memory input_memory;
  const SiteSlots input_slots = SiteSlots::of(exec, voxel::Sites(inputs), input_memory);
  if (map.num_outputs > 0) {
    fill_table(exec,
               {.rows = voxel::Sites(outputs),
                .reach = {.axes = kernel.axes, .from_coarse = !kernel.coarse_inputs},
                .sources = input_slots,
                .repeats = input_slots,
                .rows_repeat = map.submanifold,
                .submanifold = map.submanifold},
               input_memory.buckets, order, map.forward, map.pairs ? &*map.pairs : nullptr);
  } else if (map.pairs) {
    exec.zero(map.pairs->splits.data(), map.pairs->splits.nbytes());
  }
  if (map.backward && map.num_inputs > 0) {
    SiteSlots::Memory output_memory;
    fill_table(exec,
               {.rows = voxel::Sites(inputs),
                .reach = {.axes = kernel.axes, .from_coarse = kernel.coarse_inputs},
                .sources = SiteSlots::of(exec, voxel::Sites(outputs), output_memory),
                .repeats = input_slots,
                .rows_repeat = true,
                .submanifold = false},
               output_memory.buckets, order, *map.backward, nullptr);
  }
}

}  // namespace nearfield::gpu
