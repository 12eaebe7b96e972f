#pragma once

// The points in each cell of each box.

#include <array>
#include <cstdint>

#include "algorithms/boxes/contents.h"
#include "algorithms/index_array.h"

namespace nearfield {

/// The number of a point's cell, counted through all boxes.
template <class T>
NF_INLINE int64_t cell_in_box(const BoxFrame<T>& frame, int64_t box,
                              const std::array<int64_t, 3>& grid, const T* point) {
  const std::array<T, 3> size{2 * frame.box.half_x, 2 * frame.box.half_y, frame.box.height};
  const std::array<T, 3> corner{frame.box.half_x, frame.box.half_y, 0};
  const std::array<T, 3> place = frame.place(point);
  int64_t cell = box;
  for (int axis = 0; axis < 3; ++axis) {
    const auto count = static_cast<T>(grid[axis]);
    const T along = clamped<T>((place[axis] + corner[axis]) / (size[axis] / count), 0, count);
    cell = (cell * grid[axis]) + smaller(static_cast<int64_t>(along), grid[axis] - 1);
  }
  return cell;
}

template <class T, class Exec>
BoxCells box_cells_as(Exec& exec, const TensorView& cloud, const TensorView& rows,
                      const BoxCellsOptions& options) {
  const BoxPairs<T> pairs(exec, cloud, rows, static_cast<T>(options.margin));
  const BoxRuns<T> runs = pairs.view;
  const int64_t* total = runs.slots + (rows.size() / 7 * runs.num_runs);
  const std::array<int64_t, 3> grid{options.grid[0], options.grid[1], options.grid[2]};
  const int64_t size = options.capacity ? *options.capacity : exec.read(total);
  const Context& ctx = exec.context();
  BoxCells out{.points = ctx.empty({size}, int64),
               .cells = ctx.empty({size}, int64),
               .count = ctx.empty({}, int64)};
  auto* indices = out.points.data<int64_t>();
  auto* cells = out.cells.data<int64_t>();
  auto* count = out.count.data<int64_t>();
  exec.for_each(
      "list_box_cells", runs.num_items,
      [=] NF_HD(int64_t item) {
        runs.for_each_pair(item, [&](int64_t box, int64_t point, int64_t& slot) {
          if (slot >= size) return;
          indices[slot] = point;
          cells[slot++] = cell_in_box(runs.frames[box], box, grid, runs.points + (3 * point));
        });
      },
      4 * runs.run_length);
  exec.for_each("pad_box_cells", options.capacity.value_or(0) + 1, [=] NF_HD(int64_t slot) {
    if (slot == 0) *count = *total;
    if (slot < size && slot >= *total) indices[slot] = cells[slot] = -1;
  });
  return out;
}

template <class Exec>
BoxCells portable_box_cells(const Context& ctx, const TensorView& points, const TensorView& boxes,
                            const BoxCellsOptions& options) {
  Exec exec(ctx);
  return points.dtype() == float32 ? box_cells_as<float>(exec, points, boxes, options)
                                   : box_cells_as<double>(exec, points, boxes, options);
}

}  // namespace nearfield
