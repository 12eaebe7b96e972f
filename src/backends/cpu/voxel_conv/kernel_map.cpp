// Kernel maps by sorting and merging. Each site gets a number in row-major order, so that a cell of
// the kernel adds the same to all of them, and one pass over both sorted sides finds its pairs.
// Rows take their slots in that order too, which keeps a tile's features together in the cache.

#include "backends/cpu/voxel_conv/kernel_map.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "algorithms/voxel_conv/new_sites.h"
#include "backends/cpu/executor.h"

namespace nearfield::cpu {
namespace {

constexpr int64_t kBlockSlots = 4096;  // of a task, whose keys stay in the first-level cache

/// Numbers the fine sites. A coarse site has the number of the fine one in its first cell.
class Numbering {
 public:
  static std::optional<Numbering> of(const SiteBox& fine, const SiteBox& coarse,
                                     const KernelGeometry& kernel) {
    Numbering numbering;
    for (int c = kSiteAxes; c >= 0; --c) {
      const KernelAxis axis = c > 0 ? kernel.axes[c - 1] : KernelAxis{};
      const int64_t span = int64_t{axis.dilation} * (axis.size - 1);
      const int64_t low = std::min(fine.low[c], (coarse.low[c] * axis.stride) - axis.padding);
      const int64_t high =
          std::max(fine.high[c], (coarse.high[c] * axis.stride) - axis.padding + span);
      if (high - low + 1 > (int64_t{1} << 62) / numbering.count_) return {};
      numbering.axes_[c] = axis;
      numbering.low_[c] = low;
      numbering.steps_[c] = numbering.count_;
      numbering.count_ *= high - low + 1;
    }
    return numbering;
  }

  /// The number of padding, which is above all others.
  [[nodiscard]] uint64_t end() const { return count_; }

  [[nodiscard]] uint64_t of_site(const voxel::Site& site, bool is_coarse) const {
    if (voxel::is_padding(site)) return end();
    int64_t number = 0;
    for (int c = 0; c <= kSiteAxes; ++c) {
      const int64_t at =
          is_coarse ? (int64_t{site[c]} * axes_[c].stride) - axes_[c].padding : site[c];
      number += (at - low_[c]) * steps_[c];
    }
    return number;
  }

  [[nodiscard]] uint64_t of_cell(int64_t cell) const {
    int64_t number = 0;
    for (int c = kSiteAxes; c > 0; --c) {
      number += cell % axes_[c].size * axes_[c].dilation * steps_[c];
      cell /= axes_[c].size;
    }
    return number;
  }

 private:
  PerSiteColumn<KernelAxis> axes_{};
  PerSiteColumn<int64_t> low_{}, steps_{};
  int64_t count_ = 1;
};

/// The rows of one side by number, and the lowest of equal ones first.
struct Side {
  Scratch<uint64_t> keys;
  Scratch<int32_t> rows;
  int64_t size;
  int64_t real;  ///< The slots before the padding.
};

Side sort_side(Executor& exec, const voxel::Sites& sites, const Numbering& numbering,
               bool is_coarse) {
  Side side{.keys = exec.scratch<uint64_t>(sites.size()),
            .rows = exec.scratch<int32_t>(sites.size()),
            .size = sites.size(),
            .real = 0};
  uint64_t* keys = side.keys.get();
  int32_t* rows = side.rows.get();
  exec.for_each(
      "number_sites", side.size,
      [=](int64_t row) {
        keys[row] = numbering.of_site(sites[row], is_coarse);
        rows[row] = static_cast<int32_t>(row);
      },
      4);
  if (!std::is_sorted(keys, keys + side.size)) {
    exec.sort_by_key(side.keys, side.rows, side.size,
                     static_cast<int>(std::bit_width(numbering.end())));
  }
  keys = side.keys.get();
  side.real = std::lower_bound(keys, keys + side.size, numbering.end()) - keys;
  return side;
}

/// The sources of a table, which may be absent.
struct Sources {
  int32_t* data = nullptr;
  int64_t slots = 0;

  [[nodiscard]] int32_t* line(int64_t cell) const { return data + (cell * slots); }
};

/// Writes the order, and leaves each cell empty.
Sources start_table(const Executor& exec, const CellTable* table, const Side& side) {
  if (table == nullptr) return {};
  const Sources sources{.data = table->sources.data<int32_t>(), .slots = table->order.size()};
  auto* order = table->order.data<int32_t>();
  std::fill(std::copy_n(side.rows.get(), side.size, order), order + sources.slots, -1);
  exec.for_blocks(table->sources.size(), 1 << 18, [&](int64_t begin, int64_t end, int) {
    std::fill(sources.data + begin, sources.data + end, -1);
  });
  return sources;
}

/// Calls `visit(coarse slot, k, fine slot)` for the fine sites that are `offset + k` after some
/// coarse ones, for each k below `length`.
template <class Visit>
void merge(const Side& coarse, int64_t begin, int64_t end, const Side& fine, uint64_t offset,
           uint64_t length, Visit visit) {
  const uint64_t* from = coarse.keys.get();
  const uint64_t* keys = fine.keys.get();
  const int64_t size = fine.real;
  int64_t first = std::lower_bound(keys, keys + size, from[begin] + offset) - keys;
  for (int64_t slot = begin; slot < end; ++slot) {
    if (slot > 0 && from[slot] == from[slot - 1]) continue;
    const uint64_t wanted = from[slot] + offset;
    while (first < size && keys[first] < wanted) ++first;
    for (int64_t at = first; at < size && keys[at] - wanted < length; ++at) {
      if (at == first || keys[at] != keys[at - 1])
        visit(slot, static_cast<int64_t>(keys[at] - wanted), at);
    }
  }
}

void write_masks(const Executor& exec, const CellTable& table) {
  const Sources sources{.data = table.sources.data<int32_t>(), .slots = table.order.size()};
  const int64_t cells = table.sources.shape(0);
  const int64_t groups = table.masks.shape(1);
  auto* masks = table.masks.data<int32_t>();
  std::fill_n(masks, table.masks.size(), 0);
  exec.for_blocks(
      groups, kBlockSlots / CellTable::kSlotsPerMask, [&](int64_t begin, int64_t end, int) {
        for (int64_t cell = 0; cell < cells; ++cell) {
          for (int64_t group = begin; group < end; ++group) {
            const int32_t* own = sources.line(cell) + (group * CellTable::kSlotsPerMask);
            int32_t all = -1;  // negative if all are
            for (int i = 0; i < CellTable::kSlotsPerMask; ++i) all &= own[i];
            masks[(cell / 32 * groups) + group] |=
                static_cast<int32_t>((all < 0 ? 0U : 1U) << (cell % 32));
          }
        }
      });
}

void list_pairs(Executor& exec, const CellTable& table, const PairLists& lists) {
  const Sources sources{.data = table.sources.data<int32_t>(), .slots = table.order.size()};
  const int64_t num_lists = lists.splits.size() - 1;
  const int64_t blocks = ceil_div(sources.slots, kBlockSlots);
  const auto for_each_block = [&](const auto& body) {
    exec.for_each(
        "list_pairs", num_lists * blocks,
        [&](int64_t item) {
          const int64_t first = item % blocks * kBlockSlots;
          body(item, sources.line(item / blocks), first,
               std::min(first + kBlockSlots, sources.slots));
        },
        std::min(kBlockSlots, sources.slots));
  };
  std::vector<int64_t> starts((num_lists * blocks) + 1);
  for_each_block([&](int64_t item, const int32_t* line, int64_t begin, int64_t end) {
    starts[item] =
        std::count_if(line + begin, line + end, [](int32_t source) { return source >= 0; });
  });
  exec.prefix_sums(starts.data(), starts.data(), num_lists * blocks);
  for (int64_t list = 0; list <= num_lists; ++list)
    lists.splits.data<int64_t>()[list] = starts[list * blocks];
  const auto* order = table.order.data<int32_t>();
  auto* pairs = lists.pairs.data<int32_t>();
  for_each_block([&](int64_t item, const int32_t* line, int64_t slot, int64_t) {
    // An empty slot's pair is overwritten by the next, which spares a branch.
    for (int64_t at = starts[item], end = starts[item + 1]; at < end;
         at += line[slot++] >= 0 ? 1 : 0) {
      pairs[2 * at] = line[slot];
      pairs[(2 * at) + 1] = order[slot];
    }
  });
}

/// Calls `visit(coarse slot, cell, fine slot)` for the pairs of the cells below `cells`. The coarse
/// side has the numbers of the fine sites in `own_cell`.
template <class Visit>
void find_pairs(Executor& exec, const Side& coarse, const Side& fine, const Numbering& numbering,
                const KernelAxis& last_axis, int64_t cells, int64_t own_cell, Visit visit) {
  // Cells with consecutive numbers share a pass.
  const int64_t run = last_axis.dilation == 1 ? last_axis.size : 1;
  exec.for_blocks(coarse.real, kBlockSlots, [&](int64_t begin, int64_t end, int) {
    for (int64_t first = 0; first < cells; first += run) {
      const uint64_t offset = numbering.of_cell(first) - numbering.of_cell(own_cell);  // may wrap
      merge(coarse, begin, end, fine, offset, std::min(run, cells - first),
            [=](int64_t slot, int64_t k, int64_t fine_slot) { visit(slot, first + k, fine_slot); });
    }
  });
}

void fill_submanifold(Executor& exec, const voxel::Sites& sites, const Numbering& numbering,
                      const KernelGeometry& kernel, const CellTable& table) {
  const Side side = sort_side(exec, sites, numbering, false);
  const Sources sources = start_table(exec, &table, side);
  const int32_t* rows = side.rows.get();
  const int64_t centre = kernel.num_cells() / 2;
  std::copy_n(rows, side.real, sources.line(centre));
  find_pairs(exec, side, side, numbering, kernel.axes.back(), centre, centre,
             [=](int64_t slot, int64_t cell, int64_t other) {
               sources.line(cell)[slot] = rows[other];
               sources.line((2 * centre) - cell)[other] = rows[slot];
             });
}

void fill_generated(Executor& exec, const voxel::Sites& inputs, const voxel::Sites& outputs,
                    const Numbering& numbering, const KernelGeometry& kernel,
                    const KernelMapParts& map) {
  Side coarse = sort_side(exec, outputs, numbering, !kernel.coarse_inputs);
  Side fine = sort_side(exec, inputs, numbering, kernel.coarse_inputs);
  Sources of_coarse = start_table(exec, &map.forward, coarse);
  Sources of_fine = start_table(exec, map.backward ? &*map.backward : nullptr, fine);
  if (kernel.coarse_inputs) {
    std::swap(coarse, fine);
    std::swap(of_coarse, of_fine);
  }
  const int32_t* coarse_rows = coarse.rows.get();
  const int32_t* fine_rows = fine.rows.get();
  find_pairs(exec, coarse, fine, numbering, kernel.axes.back(), kernel.num_cells(), 0,
             [=](int64_t slot, int64_t cell, int64_t fine_slot) {
               if (of_coarse.data != nullptr) of_coarse.line(cell)[slot] = fine_rows[fine_slot];
               if (of_fine.data != nullptr) of_fine.line(cell)[fine_slot] = coarse_rows[slot];
             });
}

}  // namespace

bool fill_map_by_merging(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                         const KernelGeometry& kernel, const KernelMapParts& map) {
  if (inputs.size() == 0 || outputs.size() == 0) return false;
  const SiteBox of_inputs = voxel::bounding_box<Executor>(ctx, inputs);
  const SiteBox of_outputs =
      map.submanifold ? of_inputs : voxel::bounding_box<Executor>(ctx, outputs);
  if (of_inputs.is_empty() || of_outputs.is_empty()) return false;
  const std::optional<Numbering> numbering = kernel.coarse_inputs
                                                 ? Numbering::of(of_outputs, of_inputs, kernel)
                                                 : Numbering::of(of_inputs, of_outputs, kernel);
  if (!numbering) return false;
  Executor exec(ctx);
  if (map.submanifold) {
    fill_submanifold(exec, voxel::Sites(inputs), *numbering, kernel, map.forward);
  } else {
    fill_generated(exec, voxel::Sites(inputs), voxel::Sites(outputs), *numbering, kernel, map);
  }
  write_masks(exec, map.forward);
  if (map.backward) write_masks(exec, *map.backward);
  if (map.pairs) list_pairs(exec, map.forward, *map.pairs);
  return true;
}

}  // namespace nearfield::cpu
