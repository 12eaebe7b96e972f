#pragma once

#include <array>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "algorithms/search/metric.h"
#include "core/kernels/voxels.h"

namespace nearfield {

template <class T, class Exec>
struct VoxelWalk {
  const T *points, *queries;
  IndexArray cells, table, out;
  std::array<int64_t, 4> size, reach;
  int64_t num_points, nsample;
  T squared_radius;
  int64_t* worst;  ///< The largest bad entry plus one.

  NF_INLINE void operator()(int64_t query) const {
    std::array<Range, 4> near;
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t cell =
          clamped(cells.get((4 * query) + axis), -reach[axis] - 1, size[axis] + reach[axis]);
      near[axis] = {larger<int64_t>(cell - reach[axis], 0),
                    smaller(cell + reach[axis] + 1, size[axis])};
    }
    const T* from = queries + (3 * query);
    int64_t slot = query * nsample;
    const int64_t end = slot + nsample;
    for (int64_t x = near[1].begin; x < near[1].end && slot < end && near[0].size() > 0; ++x) {
      for (int64_t y = near[2].begin; y < near[2].end && slot < end; ++y) {
        const int64_t line = ((((near[0].begin * size[1]) + x) * size[2]) + y) * size[3];
        for (int64_t z = near[3].begin; z < near[3].end && slot < end; ++z) {
          const int64_t entry = table.get(line + z);
          if (entry >= num_points && worst != nullptr)
            Exec::atomic_max(worst, smaller(entry, kLargest<int64_t> - 1) + 1);
          if (entry < 0 || entry >= num_points) continue;
          const T* to = points + (3 * entry);
          const T squared =
              distance_of(Metric::l2, to[0] - from[0], to[1] - from[1], to[2] - from[2]);
          if (squared <= squared_radius) out.set(slot++, entry);
        }
      }
    }
    while (slot < end) out.set(slot++, -1);
  }
};

template <class T, class Exec>
int64_t voxel_query_as(Exec& exec, const VoxelQueryArgs& args, const TensorView& out) {
  const auto worst = args.check ? exec.template scratch<int64_t>(1) : nullptr;
  if (args.check) exec.zero(worst.get(), sizeof(int64_t));
  const auto radius = static_cast<T>(args.radius);
  const Shape& size = args.table.shape();
  const VoxelWalk<T, Exec> walk{.points = args.points.data<T>(),
                                .queries = args.queries.data<T>(),
                                .cells = IndexArray::of(args.cells),
                                .table = IndexArray::of(args.table),
                                .out = IndexArray::of(out),
                                .size = {size[0], size[1], size[2], size[3]},
                                .reach = {0, args.reach[0], args.reach[1], args.reach[2]},
                                .num_points = args.points.shape(0),
                                .nsample = out.shape(1),
                                .squared_radius = smaller(radius * radius, kLargest<T>),
                                .worst = worst.get()};
  exec.for_each("voxel_query", out.shape(0), walk, 1000);
  if (!args.check || exec.read(worst.get()) == 0) return -1;
  find_extremes(exec, "voxel_query", out.shape(0), walk, 1000);  // for the message's number
  return exec.read(worst.get()) - 1;
}

template <class Exec>
int64_t portable_voxel_query(const Context& ctx, const VoxelQueryArgs& args,
                             const TensorView& out) {
  Exec exec(ctx);
  return args.points.dtype() == float32 ? voxel_query_as<float>(exec, args, out)
                                        : voxel_query_as<double>(exec, args, out);
}

}  // namespace nearfield
