#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/search.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// What fills the rest of a short row.
enum class Pad : uint8_t {
  first,  ///< The row's first index. Without one, the first of its cloud, or -1 if that is empty.
  minus_one,  ///< -1, which `gather` and `interpolate` skip.
};

/// Those that RadiusSearchOptions also has mean the same.
struct BallQueryOptions {
  /// Exclusive. One number, or one per center: [M], or [B, M] in a dense batch. Has to be set.
  std::variant<std::monostate, double, TensorView> radius{};
  int64_t nsample = 0;  ///< At least 1.
  Pad pad = Pad::first;
  std::optional<TensorView> point_splits{};
  std::optional<TensorView> query_splits{};
  DType index_dtype = int64;
  Metric metric = Metric::l2;
  bool exclude_self = false;
  bool exclude_coincident = false;
  bool check = true;
};

struct BallQueryResult {
  Tensor indices;  ///< [M, nsample], or [B, M, nsample] for a dense batch.
  Tensor counts;   ///< [M] or [B, M] int64: how many of each row are not padding.
};

/// Finds the `nsample` lowest indices among the points nearer than the radius to each center, in
/// rising order. Points and centers are as in `radius_search`. Waits only to check splits or radii.
NF_API BallQueryResult ball_query(const Context& ctx, const TensorView& points,
                                  const TensorView& centers, const BallQueryOptions& options);

/// The same with the points as their own centers.
NF_API BallQueryResult ball_query(const Context& ctx, const TensorView& points,
                                  const BallQueryOptions& options);

/// Writes the two fields of a BallQueryResult to the caller's row-major tensors, which share no
/// memory with each other or with the inputs.
NF_API void ball_query_into(const Context& ctx, const TensorView& points, const TensorView& centers,
                            const TensorView& indices, const TensorView& counts,
                            const BallQueryOptions& options);

}  // namespace nearfield
