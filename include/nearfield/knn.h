#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/neighbors.h"
#include "nearfield/search.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Those that RadiusSearchOptions also has mean the same.
struct KnnOptions {
  int64_t k = 0;  ///< At least 1.
  /// Inclusive. One number, or one per query: [M], or [B, M] in a dense batch.
  std::variant<std::monostate, double, TensorView> max_radius{};
  std::optional<TensorView> point_splits{};
  std::optional<TensorView> query_splits{};
  DType index_dtype = int64;
  Metric metric = Metric::l2;
  bool squared = false;
  bool return_distances = true;
  bool exclude_self = false;
  bool exclude_coincident = false;
  bool check = true;
  std::optional<TensorView> box{};
  std::vector<bool> periodic{};
  std::optional<TensorView> periodic_by_cloud{};
};

/// Rows of k slots, nearest first: [M, k], or [B, M, k] for a dense batch.
struct KnnResult {
  Tensor indices;                   ///< -1 in an unused slot.
  std::optional<Tensor> distances;  ///< Infinite in an unused slot.
  std::optional<Tensor> shifts;     ///< With a box: int32, with a last axis of D more.
  int64_t index_bound = 0;          ///< All indices are below this.
};

/// Finds the k nearest points of each query, exactly. Ties go to the lowest index, and then to the
/// lowest shift. Points, queries and distances are as in `radius_search`. Waits only to check
/// splits, radii or a box.
NF_API KnnResult knn(const Context& ctx, const TensorView& points, const TensorView& queries,
                     const KnnOptions& options);

/// The same with the points as their own queries.
NF_API KnnResult knn(const Context& ctx, const TensorView& points, const KnnOptions& options);

/// The caller's memory for a KnnResult. All are row-major, and share no memory with each other or
/// with the inputs.
struct KnnBuffers {
  TensorView indices;
  std::optional<TensorView> distances{};  ///< If the options ask for distances.
  std::optional<TensorView> shifts{};     ///< If they have a box.
};

/// The result points into `out`, and does not keep that memory alive.
NF_API KnnResult knn_into(const Context& ctx, const TensorView& points, const TensorView& queries,
                          const KnnBuffers& out, const KnnOptions& options);

/// The same with the points as their own queries.
NF_API KnnResult knn_into(const Context& ctx, const TensorView& points, const KnnBuffers& out,
                          const KnnOptions& options);

/// The same memory as a list with rows of k slots, for the ops that take `Neighbors`.
NF_API Neighbors to_neighbors(const Context& ctx, const KnnResult& found);

}  // namespace nearfield
