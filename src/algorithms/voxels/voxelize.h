#pragma once

// A stable sort by cloud and cell makes each voxel a run of rising indices. The caps then choose
// among runs, and cut them.

#include <cstdint>
#include <vector>

#include "algorithms/neighbor_lists.h"
#include "algorithms/voxels/keys.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {

template <class Key, class T>
struct SortedPoints {
  VoxelGrid<T> grid;
  Clouds<T> points;
  const Key* keys;  ///< Their last words.
  const int32_t* order;
  uint64_t cloud_stride;
  uint64_t left_out;  ///< The key of the points that are.
  bool whole_keys;

  /// The slot after the last starts one too.
  [[nodiscard]] NF_INLINE bool starts_run(int64_t slot) const {
    if (slot == 0 || slot == points.size) return true;
    const bool differs = keys[slot] != keys[slot - 1];
    return whole_keys || differs || keys[slot] == left_out ? differs : changes_cell(slot);
  }

  [[nodiscard]] NF_INLINE bool changes_cell(int64_t slot) const {
    const int64_t cloud = points.cloud_of(order[slot]);
    for (int axis = 0; axis < grid.dim; ++axis) {
      if (cell(slot, axis, cloud) != cell(slot - 1, axis, cloud)) return true;
    }
    return false;
  }

  [[nodiscard]] NF_INLINE int32_t cell(int64_t slot, int axis, int64_t cloud) const {
    return grid.cell(points.row(order[slot]), axis, cloud);
  }
};

struct Runs {
  Scratch<int32_t> starts;       ///< The first slot of each, and then the end of the last.
  Scratch<int64_t> first_runs;   ///< Of each cloud.
  Scratch<int64_t> kept_before;  ///< [B + 1]: the voxels of earlier clouds, after `max_voxels`.
};

template <class Key, class T, class Exec>
Runs find_runs(Exec& exec, const SortedPoints<Key, T>& sorted, const VoxelizeArgs& args) {
  constexpr int64_t kBlock = Exec::kSerialItems;
  const int64_t num_slots = int64_t{sorted.points.size} + 1;
  const int64_t num_blocks = ceil_div(num_slots, kBlock);
  const auto memory = exec.template scratch<int64_t>(num_blocks + 1);
  const Runs runs{.starts = exec.template scratch<int32_t>(num_slots),
                  .first_runs = exec.template scratch<int64_t>(args.num_clouds),
                  .kept_before = exec.template scratch<int64_t>(args.num_clouds + 1)};
  int64_t* before = memory.get();
  exec.for_each(
      "count_runs", num_blocks,
      [=] NF_HD(int64_t block) {
        const int64_t end = smaller((block + 1) * kBlock, num_slots);
        int64_t count = 0;
        for (int64_t at = block * kBlock; at < end; ++at) count += sorted.starts_run(at) ? 1 : 0;
        before[block] = count;
      },
      kBlock);
  exec.prefix_sums(before, before, num_blocks);
  int32_t* starts = runs.starts.get();
  exec.for_each(
      "list_runs", num_blocks,
      [=] NF_HD(int64_t block) {
        // Writing every slot, and keeping some, needs no branch on the keys.
        const int64_t end = before[block + 1];
        for (int64_t at = block * kBlock, run = before[block]; run < end; ++at) {
          starts[run] = static_cast<int32_t>(at);
          run += sorted.starts_run(at) ? 1 : 0;
        }
      },
      kBlock);

  int64_t* first_runs = runs.first_runs.get();
  int64_t* kept = runs.kept_before.get();
  const int64_t max_voxels = args.max_voxels;
  exec.for_each(
      "runs_of_clouds", args.num_clouds,
      [=] NF_HD(int64_t cloud) {
        const auto first_run = [&](int64_t of) {
          return first_where<int64_t>(0, before[num_blocks] - 1, [&](int64_t run) {
            return sorted.keys[starts[run]] >= of * sorted.cloud_stride;
          });
        };
        first_runs[cloud] = first_run(cloud);
        kept[cloud] = smaller(first_run(cloud + 1) - first_runs[cloud], max_voxels);
      },
      200);
  exec.prefix_sums(kept, kept, args.num_clouds);
  return runs;
}

/// Fills in all of `out` that has a row for each voxel or cloud. Returns each voxel's first slot.
template <class Key, class T, class Exec>
Scratch<int32_t> describe_voxels(Exec& exec, const SortedPoints<Key, T>& sorted, const Runs& runs,
                                 const VoxelizeArgs& args, const Voxels& out) {
  const int64_t num_clouds = args.num_clouds;
  const int64_t num_voxels = out.coordinates.shape(0);
  const int64_t* kept_before = runs.kept_before.get();
  auto* voxel_splits = out.voxel_splits.data<int64_t>();
  auto* overflow = out.overflow.data<int64_t>();
  exec.for_each("voxel_splits", num_clouds + 1, [=] NF_HD(int64_t cloud) {
    voxel_splits[cloud] = smaller(kept_before[cloud], num_voxels);
    if (cloud == num_clouds) *overflow = kept_before[cloud] - voxel_splits[cloud];
  });

  auto first_slots = exec.template scratch<int32_t>(num_voxels);
  int32_t* first_slot = first_slots.get();
  const int32_t* starts = runs.starts.get();
  const int64_t* first_runs = runs.first_runs.get();
  const int64_t max_points = args.max_points;
  auto* lengths = out.splits.data<int64_t>();
  auto* cells = out.coordinates.data<int32_t>();
  for_each_slot(exec, "describe_voxels", out.voxel_splits, num_voxels,
                [=] NF_HD(int64_t voxel, int64_t cloud) {
                  const bool used = cloud < num_clouds;
                  const int64_t run = used ? first_runs[cloud] + voxel - kept_before[cloud] : 0;
                  const int32_t first = starts[run];
                  first_slot[voxel] = first;
                  lengths[voxel] = used ? smaller<int64_t>(starts[run + 1] - first, max_points) : 0;
                  sorted.grid.for_each_axis([&](int axis) {
                    cells[(voxel * sorted.grid.dim) + axis] =
                        used ? sorted.cell(first, axis, cloud) : 0;
                  });
                });
  exec.prefix_sums(lengths, lengths, num_voxels);
  return first_slots;
}

template <class Exec>
void list_points(Exec& exec, const int32_t* order, const int32_t* first_slots, const Voxels& out) {
  const IndexArray indices = IndexArray::of(out.indices);
  const IndexArray voxels = IndexArray::of(out.point_voxels);
  const int64_t* splits = out.splits.data<int64_t>();
  const int64_t num_voxels = out.coordinates.shape(0);
  exec.for_each("presume_left_out", out.point_voxels.size(),
                [=] NF_HD(int64_t i) { voxels.set(i, -1); });
  for_each_slot(exec, "list_points", out.splits, out.indices.size(),
                [=] NF_HD(int64_t at, int64_t voxel) {
                  const bool used = voxel < num_voxels;
                  const int32_t index = used ? order[first_slots[voxel] + at - splits[voxel]] : -1;
                  indices.set(at, index);
                  if (used) voxels.set(index, voxel);
                });
}

template <class Key, class T, class Exec>
Voxels voxelize_by_words(Exec& exec, const VoxelizeArgs& args, const VoxelGrid<T>& grid,
                         const CellRange& range, const std::vector<KeyWord>& words) {
  const auto points = Clouds<T>::of(args.points);
  auto keys = exec.template scratch<Key>(points.size);
  auto order = exec.template scratch<int32_t>(points.size);
  for (const KeyWord& word : words) {
    sort_by_word(exec, grid, points, args.num_clouds, range, word, &word == words.data(), keys,
                 order);
  }
  const SortedPoints<Key, T> sorted{.grid = grid,
                                    .points = points,
                                    .keys = keys.get(),
                                    .order = order.get(),
                                    .cloud_stride = words.back().cloud_stride,
                                    .left_out = args.num_clouds * words.back().cloud_stride,
                                    .whole_keys = words.size() == 1};
  const Runs runs = find_runs(exec, sorted, args);

  const Context& ctx = exec.context();
  Voxels out = args.fixed != nullptr ? *args.fixed : Voxels{};
  if (args.fixed == nullptr) {
    const int64_t num_voxels = exec.read(runs.kept_before.get() + args.num_clouds);
    out.coordinates = ctx.empty({num_voxels, grid.dim}, int32);
    out.splits = ctx.empty({num_voxels + 1}, int64);
    out.voxel_splits = ctx.empty({args.num_clouds + 1}, int64);
    out.point_voxels = ctx.empty({points.size}, args.index_dtype);
    out.overflow = ctx.empty({}, int64);
  }
  const auto first_slots = describe_voxels(exec, sorted, runs, args, out);
  if (args.fixed == nullptr) {
    const int64_t* end = out.splits.data<int64_t>() + out.coordinates.shape(0);
    out.indices = ctx.empty({exec.read(end)}, args.index_dtype);
  }
  list_points(exec, order.get(), first_slots.get(), out);
  return out;
}

template <class T, class Exec>
Voxels voxelize_as(Exec& exec, const VoxelizeArgs& args) {
  const auto points = Clouds<T>::of(args.points);
  auto grid = VoxelGrid<T>::of(args.grid, points.dim);
  const auto origins = args.grid.per_cloud ? origins_below_clouds(exec, grid, points) : nullptr;
  grid.cloud_origins = origins.get();
  const bool may_wait = args.fixed == nullptr || args.checked_by != nullptr;
  const CellRange range = may_wait ? occupied_cells(exec, grid, points) : possible_cells(grid);
  if (args.checked_by != nullptr && range.first_too_far < points.size) {
    throw ValueError(text(args.checked_by, ": points must lie within 2^31 voxels of the origin, ",
                          "got one beyond at row ", range.first_too_far));
  }
  const std::vector<KeyWord> words = key_words(range, grid.dim, args.num_clouds);
  return words.size() == 1 && words.front().bits() <= 32
             ? voxelize_by_words<uint32_t>(exec, args, grid, range, words)
             : voxelize_by_words<uint64_t>(exec, args, grid, range, words);
}

template <class Exec>
Voxels portable_voxelize(const Context& ctx, const VoxelizeArgs& args) {
  Exec exec(ctx);
  return with_coordinate_type(args.points, [&]<class T>(T) { return voxelize_as<T>(exec, args); });
}

}  // namespace nearfield
