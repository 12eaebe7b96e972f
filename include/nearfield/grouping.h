#pragma once

// Reading features and coordinates through the indices of a search.

#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/neighbors.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct GatherOptions {
  /// What -1 gives: a 0-d tensor on the CPU, whose value the features' dtype has to hold, but for
  /// the rounding of reals. Zero by default.
  std::optional<TensorView> fill{};
  /// Throw IndexError for an index below -1 or past the last row, for one wait on a GPU. If false,
  /// it counts as -1.
  bool check = true;
};

/// The rows of `features`, of any dtype, that int32 or int64 `indices` name.
///
/// Features [N] or [N, C] with indices [...] give [...] or [..., C]. A dense batch [B, N, C] takes
/// indices [B, ...] that are local to each cloud, and gives [B, ..., C].
NF_API Tensor gather(const Context& ctx, const TensorView& features, const TensorView& indices,
                     const GatherOptions& options = {});

/// In all `_into` forms here, `out` is row-major and shares no memory with the inputs.
NF_API void gather_into(const Context& ctx, const TensorView& features, const TensorView& indices,
                        const TensorView& out, const GatherOptions& options = {});

struct InterpolateOptions {
  bool check = true;  ///< As for `gather`.
};

/// The rows that `gather` would give, times `weights` and summed along the last axis of `indices`,
/// in order. Weights have the shape of the indices. A slot with -1 is skipped, whatever its weight.
/// The result has the floating-point dtype of the features; 16-bit ones are summed in float32.
NF_API Tensor interpolate(const Context& ctx, const TensorView& features, const TensorView& indices,
                          const TensorView& weights, const InterpolateOptions& options = {});

NF_API void interpolate_into(const Context& ctx, const TensorView& features,
                             const TensorView& indices, const TensorView& weights,
                             const TensorView& out, const InterpolateOptions& options = {});

struct PairVectorsOptions {
  /// The box of the search, if the list has shifts.
  std::optional<TensorView> box{};
  /// [B + 1]: the queries of each cloud, for a ragged batch with a box per cloud.
  std::optional<TensorView> query_splits{};
};

/// [P, D]: (p - q) + shift @ box for each pair, with the bits that the search took its distance
/// from, and zeros in unused slots. Points and queries are as in `radius_search`. Never waits.
NF_API Tensor pair_vectors(const Context& ctx, const TensorView& points, const TensorView& queries,
                           const Neighbors& neighbors, const PairVectorsOptions& options = {});

NF_API void pair_vectors_into(const Context& ctx, const TensorView& points,
                              const TensorView& queries, const Neighbors& neighbors,
                              const TensorView& out, const PairVectorsOptions& options = {});

struct PairsWithinOptions : PairVectorsOptions {
  double radius = -1;  ///< Inclusive. Has to be set.
  /// These mean what they do in RadiusSearchOptions. A row that is cut keeps its first pairs.
  std::optional<int64_t> capacity{};
  bool squared = false;
  bool return_distances = true;
};

/// The pairs of a list whose Euclidean distance is within a radius, in their order, and with the
/// bits that `radius_search` would give them. Waits to learn their number, unless `capacity` is
/// set.
NF_API Neighbors pairs_within(const Context& ctx, const TensorView& points,
                              const TensorView& queries, const Neighbors& neighbors,
                              const PairsWithinOptions& options);

}  // namespace nearfield
