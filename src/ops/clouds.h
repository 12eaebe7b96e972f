#pragma once

#include <optional>

#include "core/checker.h"
#include "core/op_table.h"
#include "ops/value_checks.h"

namespace nearfield {

/// The most points or queries in one call: kernels hold their indices in 32 bits.
inline constexpr int64_t kMaxPoints = INT32_MAX - 1023;

/// The dimensions that the point sets of one call share.
struct BatchDims {
  bool dense = false;
  Dim batch{.name = "batch"};
  Dim dim{.name = "dim"};
  Dim num_splits{.name = "num_clouds + 1"};

  Dim* dense_batch() { return dense ? &batch : nullptr; }

  [[nodiscard]] int64_t num_clouds() const {
    return dense ? *batch : num_splits.length.value_or(2) - 1;
  }
};

/// One point set of a call, [N, D] with or without splits or [B, N, D], and its argument names.
struct CloudsArgument {
  const char* name;
  const TensorView* points;
  const char* splits_name;
  const std::optional<TensorView>* splits;

  /// Checks devices, shapes and dtypes, and sets `size` to N.
  void check(const Checker& check, BatchDims& dims, Dim& size) const;

  /// Packs the tensors for a back end. With `values`, queues the check of the splits there.
  [[nodiscard]] CloudsArgs pack(const Context& ctx, ValueChecks* values) const;
};

/// Gives unchecked splits two more clouds, and puts what they leave out into the first or the last.
void screen_splits(const Context& ctx, CloudsArgs& clouds, bool into_last);

/// Likewise for a search, so that the points and the queries that are left out
/// find nothing. Without `queries`, the points become separate queries for that.
void screen_splits(const Context& ctx, CloudsArgs& points, std::optional<CloudsArgs>& queries);

}  // namespace nearfield
