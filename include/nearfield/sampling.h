#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct FarthestPointOptions {
  /// How many to pick: one number, or one per cloud. At most the size of the cloud.
  std::variant<int64_t, std::vector<int64_t>> m = int64_t{0};
  /// The first pick, counted within its cloud. If that point is not finite, the first one that is.
  std::variant<int64_t, std::vector<int64_t>> start = int64_t{0};
  /// [B + 1], rising from 0 to N: the clouds of a ragged batch. Results count into all N.
  std::optional<TensorView> point_splits{};
  DType index_dtype = int64;
  /// Check the splits, and `m` and `start` against them, for one wait. Without it, a short cloud is
  /// padded with -1, and a start past its end is its first point.
  bool check = true;
  /// If false, the cloud's first point repeats once every position is taken, as in other libraries.
  bool distinct = true;
};

/// Picks distinct points one by one: each time the one with the largest squared distance to its
/// nearest earlier pick, and the lowest index among equals. Distances are as in `radius_search`.
///
/// `points` is [N, D], which gives [m]; or that with splits or [B, N, D], which give [B, m] for the
/// largest m. Points with a NaN or an infinity are never picked. Unused slots hold -1.
NF_API Tensor farthest_point_sample(const Context& ctx, const TensorView& points,
                                    const FarthestPointOptions& options);

/// `out` is row-major, and shares no memory with the inputs.
NF_API void farthest_point_sample_into(const Context& ctx, const TensorView& points,
                                       const TensorView& out, const FarthestPointOptions& options);

}  // namespace nearfield
