#pragma once

// The arguments of the voxel and ragged entries in the OpTable.

#include <array>
#include <cstdint>
#include <optional>

#include "core/search_args.h"
#include "nearfield/voxels.h"

namespace nearfield {

inline constexpr int kMaxVoxelDim = 8;

/// Its numbers are rounded to the dtype of the points already. The bounds are finite.
struct GridArgs {
  std::array<double, kMaxVoxelDim> size{}, origin{}, low{}, high{};
  /// If there are bounds: the first cell above `low`, and the last one below `high`.
  bool bounded = false;
  std::array<double, kMaxVoxelDim> first_cell{}, last_cell{};
  /// Ignore `origin`, and give each cloud the grid that `grid_subsample` describes.
  bool per_cloud = false;
};

struct VoxelizeArgs {
  CloudsArgs points;
  int64_t num_clouds = 1;  ///< Unchecked splits have two more, whose points are left out.
  GridArgs grid;
  int64_t max_points = INT64_MAX;
  int64_t max_voxels = INT64_MAX;
  DType index_dtype = int64;
  const Voxels* fixed = nullptr;  ///< If null, the results have to be allocated.
  /// The op to name if a cell does not fit int32, which takes a wait. Null for no check.
  const char* checked_by = nullptr;
};

struct RaggedArgs {
  Tensor splits;  ///< int64.
  int64_t num_slots = 0;
  std::optional<Tensor> indices{};  ///< The item in each slot, if not the slot's own number.
  /// The op to name if a sum of integers does not fit their dtype, which takes a wait. May be null.
  const char* checked_by = nullptr;
};

enum class Reduction : uint8_t {
  sum,
  mean,
  centroid,  ///< The mean of finite values, taken from the first so that far ones lose no digits.
  max,
};

}  // namespace nearfield
