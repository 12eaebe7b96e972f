#pragma once

// The arguments of the search, sampling and grouping entries in the OpTable.

#include <cstdint>
#include <memory>
#include <optional>

#include "nearfield/search.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Points in one or more clouds.
struct CloudsArgs {
  Tensor points;  ///< float32 or float64, with the coordinates on the last axis.
  int64_t size = 0;
  int64_t num_clouds = 1;
  std::optional<Tensor> splits;  ///< int64. Without them, all clouds have the same size.
};

/// The memory of a tree: that of algorithms/search/tree.h, or with more than three coordinates that
/// of algorithms/wide/tree.h.
struct TreeMemory {
  std::shared_ptr<void> sites;
  std::shared_ptr<void> boxes;
  std::shared_ptr<void> order{};  ///< Only in the second.
  int64_t bytes = 0;
};

inline constexpr int kMaxBoxDim = 8;

struct BoxArgs {
  Tensor vectors;  ///< [D], [D, D] or [B, D, D], in the dtype of the points.
  uint32_t periodic_axes = 0;
  std::optional<Tensor> periodic_by_cloud{};  ///< [B, D] bool, in place of `periodic_axes`.
  /// The op to name if a check of the box fails, which takes a wait. Null for no checks.
  const char* checked_by = nullptr;
};

struct SearchArgs {
  CloudsArgs points;
  std::optional<CloudsArgs> queries;
  std::optional<Tensor> radii;  ///< In the dtype of the points.
  double radius = 0;            ///< If there are no radii.
  bool strict = false;          ///< Pairs at exactly the radius are left out.
  Metric metric = Metric::l2;
  bool exclude_self = false;
  bool exclude_coincident = false;
  bool half = false;
  bool local_indices = false;
  const TreeMemory* tree = nullptr;  ///< Of the points, if a SpatialIndex has built it.
  std::optional<BoxArgs> box;
};

struct RadiusSearchArgs : SearchArgs {
  const NeighborBuffers* out = nullptr;          ///< If null, the results have to be allocated.
  const RadiusSearchOptions* options = nullptr;  ///< For what is not above.
};

/// A search that keeps the first k pairs of each row in some order: kNN or a ball query.
struct SelectArgs : SearchArgs {
  int64_t k = 0;
  Sort order = Sort::distance;
  bool take_root = false;
  bool pad_with_first = false;
  Tensor indices;
  std::optional<Tensor> distances;  ///< Only in the order of distance.
  std::optional<Tensor> counts;     ///< In the order of index.
  std::optional<Tensor> shifts;     ///< With a box.
};

struct SampleArgs {
  CloudsArgs points;
  int64_t largest_cloud = 0;  ///< Or more.
  int64_t m = 0;              ///< The length of a row of the result.
  int64_t start = 0;
  std::optional<Tensor> per_cloud{};  ///< [B, 2] int64: each cloud's own m and start.
  bool local_indices = false;
};

/// Indices into the rows of one cloud, or into each of a dense batch.
struct RowPicks {
  Tensor indices;  ///< int32 or int64. Those that are out of range pick nothing.
  int64_t num_clouds = 1;
  int64_t cloud_rows = 0;
  int64_t k = 1;  ///< How many that follow each other belong to one row of the other side.
};

struct PairVectorsArgs {
  CloudsArgs points, queries;
  bool local_indices = false;
  Tensor indices, splits;
  std::optional<Tensor> shifts, box;
};

}  // namespace nearfield
