#pragma once

// From a dense grid back to points. Coordinates are in cells: node (i, j, k) is at (i, j, k).

#include <array>
#include <cstdint>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct TrilinearOptions {
  /// Throw ValueError for a point outside the outer nodes, for one wait on a GPU. If false, the
  /// grid counts as surrounded by zeros.
  bool check = true;
};

/// Corner 4 dx + 2 dy + dz is that many steps above the node below the point. Where the point has
/// a whole coordinate, both steps stay at that node.
struct Corners {
  Tensor indices;  ///< [..., 8] int32: the nodes, numbered in row-major order. -1 outside.
  Tensor weights;  ///< [..., 8], in float32 for 16-bit points.
};

/// What `interpolate` needs to read a grid of this size at `points`, [N, 3] or [B, N, 3].
NF_API Corners trilinear_corners(const Context& ctx, const TensorView& points,
                                 std::array<int64_t, 3> size, const TrilinearOptions& options = {});

/// In both `_into` forms, `out` is row-major and shares no memory with the inputs.
NF_API void trilinear_corners_into(const Context& ctx, const TensorView& points,
                                   std::array<int64_t, 3> size, const Corners& out,
                                   const TrilinearOptions& options = {});

/// Interpolates `grid`, [X, Y, Z, C], at `points`, [N, 3], which gives [N, C]. In a dense batch all
/// three have a leading B.
NF_API Tensor devoxelize(const Context& ctx, const TensorView& grid, const TensorView& points,
                         const TrilinearOptions& options = {});

NF_API void devoxelize_into(const Context& ctx, const TensorView& grid, const TensorView& points,
                            const TensorView& out, const TrilinearOptions& options = {});

}  // namespace nearfield
