#pragma once

#include <cstdint>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct VoxelQueryOptions {
  std::vector<int64_t> reach;  ///< In cells, to each side: one number, or one for each axis.
  double radius = 0;           ///< Inclusive.
  int64_t nsample = 0;         ///< At least 1.
  /// Refuse an entry of the table that is met and names no point, for a wait on a GPU. If false, it
  /// counts as empty.
  bool check = true;
};

/// The neighbours of Voxel R-CNN. `table`, [B, X, Y, Z], names one of the `points`, [N, 3], in each
/// cell, or is negative. Each of the `queries`, [M, 3], walks the cells within reach of its row of
/// `cells`, [M, 4], the last axis fastest, and keeps the first `nsample` points within the radius.
/// Returns [M, nsample] in the dtype of the table, padded with -1. Cells beyond the table are
/// empty.
NF_API Tensor voxel_query(const Context& ctx, const TensorView& points, const TensorView& queries,
                          const TensorView& cells, const TensorView& table,
                          const VoxelQueryOptions& options);

}  // namespace nearfield
