#pragma once

// Points on a regular grid. Memory follows the points, never the grid.

#include <cstdint>
#include <optional>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// One number for all axes, or one for each.
using PerAxis = std::vector<double>;

struct Bounds {
  PerAxis low, high;  ///< Both inclusive.
};

struct VoxelizeOptions {
  PerAxis voxel_size;  ///< Positive. Has to be set.
  PerAxis origin{0};   ///< The lower corner of cell 0.
  /// Points outside are left out. Rounding never puts a point beyond the cells that the bounds
  /// span; only one on the upper face may start another.
  std::optional<Bounds> bounds{};
  /// [B + 1], rising from 0 to N: the clouds of a ragged batch. Indices count into all N.
  std::optional<TensorView> point_splits{};
  std::optional<int64_t> max_points{};  ///< Each voxel keeps this many: the lowest indices.
  std::optional<int64_t> max_voxels{};  ///< Each cloud keeps this many: the first.
  /// Fixes V at this and K at N. The result is the start of the full one, with empty voxels at
  /// cell 0 after it.
  std::optional<int64_t> capacity{};
  DType index_dtype = int64;
  /// Check the splits, and that cells fit int32, for a wait. Without it, points past the last
  /// split or that far away are left out, and all points if the splits fall or overrun.
  bool check = true;
};

/// V occupied voxels with K points in all. They are ordered by cloud, and then by cell with the
/// last axis most significant.
struct Voxels {
  Tensor coordinates;   ///< [V, D] int32: the cells.
  Tensor indices;       ///< [K]: the points by voxel, rising in each. -1 in unused slots.
  Tensor splits;        ///< [V + 1] int64: voxel v has indices [splits[v], splits[v + 1]).
  Tensor voxel_splits;  ///< [B + 1] int64: likewise the voxels of each cloud.
  Tensor point_voxels;  ///< [N]: the voxel that lists each point, or -1.
  Tensor overflow;      ///< 0-d int64: how many voxels did not fit the capacity.
};

/// Groups `points`, [N, D] with D at most 8, by their cell floor((p - origin) * (1 / voxel_size)).
/// Each step is rounded in their dtype, or in float32 for 16-bit points. A point with a NaN or an
/// infinity is left out.
///
/// Waits for the device to learn V and K, unless `capacity` is set.
NF_API Voxels voxelize(const Context& ctx, const TensorView& points,
                       const VoxelizeOptions& options);

/// Writes to the caller's row-major tensors in `out`, whose V is the capacity.
NF_API void voxelize_into(const Context& ctx, const TensorView& points, const Voxels& out,
                          const VoxelizeOptions& options);

/// `nearest` takes the point nearest to the voxel's centre, and the lowest index among equals.
enum class PoolPosition : uint8_t { mean, nearest, center };

/// The mean of integers is rounded towards zero. A NaN is larger than any number.
enum class PoolFeatures : uint8_t { mean, nearest, max };

struct VoxelPoolOptions {
  PerAxis voxel_size;  ///< These three are as for `voxelize`.
  PerAxis origin{0};
  std::optional<TensorView> point_splits{};
  PoolPosition position = PoolPosition::mean;
  PoolFeatures reduce = PoolFeatures::mean;
  /// Fixes V, as for `voxelize`. An empty voxel has zeros, or the centre of cell 0, and the source
  /// -1.
  std::optional<int64_t> capacity{};
};

struct PooledVoxels {
  Tensor points;                   ///< [V, D].
  std::optional<Tensor> features;  ///< [V, C], in the dtype that came in.
  Voxels voxels;
  std::optional<Tensor> nearest;  ///< [V] int64: the chosen points, if either option is `nearest`.
  std::optional<Tensor> largest;  ///< [V, C] int64: for `max`, the first point with each maximum.
};

/// One point for each occupied voxel. `features` is [N, C]: floating-point, int32 or int64. Waits.
NF_API PooledVoxels voxel_pool(const Context& ctx, const TensorView& points,
                               const std::optional<TensorView>& features,
                               const VoxelPoolOptions& options);

struct GridSubsampleOptions {
  double voxel_size = 0;                     ///< Positive. Has to be set.
  std::optional<TensorView> features{};      ///< [N, C], as for `voxel_pool`.
  std::optional<TensorView> labels{};        ///< [N] int32.
  std::optional<TensorView> point_splits{};  ///< These two are as for `voxelize`.
  std::optional<int64_t> max_voxels{};
  std::optional<int64_t> capacity{};  ///< As for `voxel_pool`.
};

struct Subsample {
  Tensor points;                   ///< [V, D]: the means.
  std::optional<Tensor> features;  ///< [V, C]: the means.
  std::optional<Tensor> labels;    ///< [V]: the most frequent, and the lowest among equals.
  Voxels voxels;
};

/// KPConv's subsampling. Each cloud has its own grid: on each axis the origin is
/// floor(lowest coordinate * (1 / size)) * size, and a cell is floor((p - origin) / size). Waits.
NF_API Subsample grid_subsample(const Context& ctx, const TensorView& points,
                                const GridSubsampleOptions& options);

}  // namespace nearfield
