#pragma once

// The points in each cell of each box. A work item takes one box and a run of points. It counts
// those inside, and once it knows its place in the result, it lists them.

#include <array>
#include <cstdint>

#include "algorithms/boxes/contents.h"
#include "algorithms/index_array.h"

namespace nearfield {

template <class T>
struct BoxCellWalk {
  const BoxFrame<T>* boxes;
  const T* points;
  int64_t num_points, run_length, runs_per_box;
  Divisor num_boxes, boxes_per_cloud;
  std::array<int64_t, 3> grid;
  T margin;

  struct Run {
    int64_t box, number;
    Range points;
  };

  /// Neighbouring items read the same points.
  [[nodiscard]] NF_INLINE Run run_of(int64_t item) const {
    const int64_t box = num_boxes.split(item);
    const int64_t first = boxes_per_cloud.divide(box) * num_points;
    return {box,
            (box * runs_per_box) + item,
            {first + (item * run_length), first + smaller((item + 1) * run_length, num_points)}};
  }

  [[nodiscard]] NF_INLINE int64_t count(const Run& run) const {
    const BoxFrame<T> box = boxes[run.box];
    int64_t inside = 0;
    for (int64_t i = run.points.begin; i < run.points.end; ++i)
      inside += box.holds(points + (3 * i), margin);
    return inside;
  }

  NF_INLINE void list(const Run& run, Range slots, int64_t* indices, int64_t* cells) const {
    const BoxFrame<T> frame = boxes[run.box];
    const std::array<T, 3> size{2 * frame.box.half_x, 2 * frame.box.half_y, frame.box.height};
    const std::array<T, 3> corner{frame.box.half_x, frame.box.half_y, 0};
    for (int64_t i = run.points.begin; i < run.points.end && slots.size() > 0; ++i) {
      if (!frame.holds(points + (3 * i), margin)) continue;
      const std::array<T, 3> place = frame.place(points + (3 * i));
      int64_t cell = run.box;
      for (int axis = 0; axis < 3; ++axis) {
        const auto count = static_cast<T>(grid[axis]);
        const T along = clamped<T>((place[axis] + corner[axis]) / (size[axis] / count), 0, count);
        cell = (cell * grid[axis]) + smaller(static_cast<int64_t>(along), grid[axis] - 1);
      }
      indices[slots.begin] = i;
      cells[slots.begin++] = cell;
    }
  }
};

template <class T, class Exec>
BoxCells box_cells_as(Exec& exec, const TensorView& cloud, const TensorView& rows,
                      const BoxCellsOptions& options) {
  constexpr int64_t kShortestRun = 128;
  constexpr int64_t kMostItems = 1 << 22;  // bounds the scratch memory
  const auto frames = frame_boxes<T>(exec, rows);
  const int64_t num_boxes = rows.size() / 7;
  const int64_t num_points = cloud.shape(-2);
  const int64_t run_length = larger(
      kShortestRun, ceil_div(num_points, ceil_div(kMostItems, larger<int64_t>(num_boxes, 1))));
  const BoxCellWalk<T> walk{.boxes = frames.get(),
                            .points = cloud.data<T>(),
                            .num_points = num_points,
                            .run_length = run_length,
                            .runs_per_box = ceil_div(num_points, run_length),
                            .num_boxes = Divisor(num_boxes),
                            .boxes_per_cloud = Divisor(rows.shape(-2)),
                            .grid = {options.grid[0], options.grid[1], options.grid[2]},
                            .margin = static_cast<T>(options.margin)};
  const int64_t items = num_boxes * walk.runs_per_box;
  const auto memory = exec.template scratch<int64_t>(items + 1);
  int64_t* starts = memory.get();
  exec.for_each(
      "count_box_points", items,
      [=] NF_HD(int64_t item) {
        const auto run = walk.run_of(item);
        starts[run.number] = walk.count(run);
      },
      2 * run_length);
  exec.prefix_sums(starts, starts, items);

  const int64_t size = options.capacity ? *options.capacity : exec.read(starts + items);
  const Context& ctx = exec.context();
  BoxCells out{.points = ctx.empty({size}, int64),
               .cells = ctx.empty({size}, int64),
               .count = ctx.empty({}, int64)};
  auto* indices = out.points.data<int64_t>();
  auto* cells = out.cells.data<int64_t>();
  auto* count = out.count.data<int64_t>();
  exec.for_each(
      "list_box_cells", items,
      [=] NF_HD(int64_t item) {
        const auto run = walk.run_of(item);
        walk.list(run, {starts[run.number], smaller(starts[run.number + 1], size)}, indices, cells);
      },
      run_length);
  exec.for_each("pad_box_cells", options.capacity.value_or(0) + 1, [=] NF_HD(int64_t slot) {
    if (slot == 0) *count = starts[items];
    if (slot < size && slot >= starts[items]) indices[slot] = cells[slot] = -1;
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
