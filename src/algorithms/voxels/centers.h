#pragma once

// The centres of voxels, and the points nearest to them.

#include <cstdint>

#include "algorithms/ragged/rows.h"
#include "algorithms/search/metric.h"
#include "algorithms/voxels/grid.h"

namespace nearfield {

template <class T, class Exec>
void voxel_centers_as(Exec& exec, const GridArgs& args, const int32_t* cells,
                      const TensorView& out) {
  const auto grid = VoxelGrid<T>::of(args, out.shape(1));
  T* centers = out.data<T>();
  exec.for_each("voxel_centers", out.shape(0), [=] NF_HD(int64_t voxel) {
    const int64_t at = voxel * grid.dim;
    grid.for_each_axis([&](int axis) { centers[at + axis] = grid.center(cells[at + axis], axis); });
  });
}

template <class Exec>
void voxel_centers(const Context& ctx, const GridArgs& grid, const TensorView& cells,
                   const TensorView& out) {
  Exec exec(ctx);
  const auto run = [&]<class T>(T) { voxel_centers_as<T>(exec, grid, cells.data<int32_t>(), out); };
  out.dtype() == float32 ? run(float{}) : run(double{});
}

template <class T>
struct NearestInRow : FirstHighest<T> {
  using State = FirstHighest<T>::State;

  RaggedRows rows;
  const T* points;
  const T* centers;
  int64_t dim;
  int64_t* out;

  [[nodiscard]] NF_INLINE State of(int64_t row, int64_t slot, int64_t /*channel*/) const {
    const T* point = points + (rows.item(slot) * dim);
    T squared = 0;
    for (int64_t axis = 0; axis < dim; ++axis) {
      squared = extend_distance(Metric::l2, squared, point[axis] - centers[(row * dim) + axis]);
    }
    return {-squared, slot};
  }

  NF_INLINE void write(int64_t row, int64_t /*channel*/, const State& best) const {
    out[row] = rows.item_or_none(best.slot);
  }
};

template <class Exec>
void nearest_in_rows(const Context& ctx, const RaggedArgs& args, const TensorView& points,
                     const TensorView& centers, const TensorView& out) {
  Exec exec(ctx);
  const RaggedRows rows = RaggedRows::of(args);
  const auto run = [&]<class T>(T) {
    const NearestInRow<T> nearest{
        {}, rows, points.data<T>(), centers.data<T>(), points.shape(1), out.data<int64_t>()};
    reduce_each_row(exec, rows, 1, nearest);
  };
  points.dtype() == float32 ? run(float{}) : run(double{});
}

}  // namespace nearfield
