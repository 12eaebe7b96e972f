#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/neighbors.h"
#include "nearfield/tensor.h"

namespace nearfield {

enum class Metric : uint8_t { l2, l1, linf };

/// The order within a row.
enum class Sort : uint8_t {
  none,      ///< Any, but the same on every run.
  index,     ///< By rising index.
  distance,  ///< Nearest first, and by index among equals.
};

struct RadiusSearchOptions {
  /// Inclusive. One number, or one per query: [M], or [B, M] in a dense batch. Has to be set.
  std::variant<std::monostate, double, TensorView> radius{};
  /// Keeps at most this many per query: the nearest, and the lowest indices among equals.
  std::optional<int64_t> max_neighbors{};
  Sort sort = Sort::none;
  /// Fixes P. The result is the first `capacity` pairs of the full one, padded if there are fewer.
  /// With Sort::none, the row that is cut keeps its nearest.
  std::optional<int64_t> capacity{};
  /// [B + 1], rising from 0 to N and to M: the clouds of a ragged batch. Indices count into all N.
  std::optional<TensorView> point_splits{};
  std::optional<TensorView> query_splits{};
  DType index_dtype = int64;
  Metric metric = Metric::l2;
  bool squared = false;  ///< Return L2 distances without the root. No effect on other metrics.
  bool return_distances = true;
  bool exclude_self = false;        ///< Drop the query's own index. Needs no separate queries.
  bool exclude_coincident = false;  ///< Drop every point with the query's coordinates.
  /// Check splits, radii and box, for a wait. Without it, a bad radius or box matches nothing, and
  /// so do the points past the last split, or all points if the splits fall or overrun.
  bool check = true;
  /// List each pair once, in the row of its lower index; a point's own images if the first shift
  /// that is not zero is positive. Needs one radius, and no separate queries.
  bool half = false;
  /// Edge lengths [D], or cell vectors as rows: [D, D] or [B, D, D], with D at most 8. On the
  /// device or the CPU. A pair's vector is then (p - q) + shift @ box, and every image in range
  /// counts. `exclude_self` drops only the zero shift, and `exclude_coincident` a zero vector.
  std::optional<TensorView> box{};
  /// Which axes of the box repeat: one flag for all, or one for each. Empty means all.
  /// Without a box, flags for each axis have to be false.
  std::vector<bool> periodic{};
  bool strict = false;  ///< Leave out the pairs at exactly the radius.
  /// [B, D] bool, in place of `periodic`: which axes repeat in each cloud. On the device or the
  /// CPU.
  std::optional<TensorView> periodic_by_cloud{};
};

/// Finds all points within a radius of each query, exactly.
///
/// `points` is [N, D] and `queries` [M, D]; or [B, N, D] and [B, M, D], which gives B * M rows with
/// indices local to each cloud. Both have one floating-point dtype, and fewer than 2^31 rows.
/// A squared distance is ((dx*dx + dy*dy) + dz*dz) + ..., each step rounded in that dtype (float32
/// for 16-bit points), and is compared with the square of the rounded radius. A point or query with
/// a NaN or an infinity matches nothing.
///
/// Waits for the device to learn P, unless `capacity` is set.
NF_API Neighbors radius_search(const Context& ctx, const TensorView& points,
                               const TensorView& queries, const RadiusSearchOptions& options);

/// The same with the points as their own queries.
NF_API Neighbors radius_search(const Context& ctx, const TensorView& points,
                               const RadiusSearchOptions& options);

/// The caller's memory for the arrays of a `Neighbors`. All are row-major, and share no memory with
/// each other or with the inputs.
struct NeighborBuffers {
  TensorView indices;                     ///< [capacity], in the options' `index_dtype`.
  TensorView splits;                      ///< [M + 1] int64.
  std::optional<TensorView> distances{};  ///< [capacity], if the options ask for distances.
  TensorView counts;                      ///< [M] int64.
  TensorView overflow;                    ///< 0-d int64.
  std::optional<TensorView> shifts{};     ///< [capacity, D] int32, if the options have a box.
};

/// A search with a capacity, which defaults to the length of `out.indices`. Returns the list in
/// `out` for other ops to take; it does not keep that memory alive.
NF_API Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                                    const TensorView& queries, const NeighborBuffers& out,
                                    const RadiusSearchOptions& options);

/// The same with the points as their own queries.
NF_API Neighbors radius_search_into(const Context& ctx, const TensorView& points,
                                    const NeighborBuffers& out, const RadiusSearchOptions& options);

}  // namespace nearfield
