#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/features.h"
#include "nearfield/knn.h"
#include "nearfield/neighbors.h"
#include "nearfield/search.h"
#include "nearfield/tensor.h"

namespace nearfield {
namespace detail {
struct IndexData;
}  // namespace detail

struct SpatialIndexOptions {
  /// [B + 1], rising from 0 to N: the clouds of a ragged batch.
  std::optional<TensorView> point_splits{};
};

/// Points made ready for many searches. It owns a copy of them, never changes, and is cheap to
/// copy. Any threads and streams of its device may search it at once. If any but the one that built
/// it has, its last copy waits for the device as it goes.
///
/// Each search gives the result of the free function on `points()` and `point_splits()`, so its
/// options leave `point_splits` unset. A search with a box does not gain from the index.
class NF_API SpatialIndex {
 public:
  /// `points` is [N, D] or [B, N, D]. Waits until the index is built.
  SpatialIndex(const Context& ctx, const TensorView& points,
               const SpatialIndexOptions& options = {});

  [[nodiscard]] KnnResult knn(const Context& ctx, const TensorView& queries,
                              const KnnOptions& options) const;
  [[nodiscard]] KnnResult knn(const Context& ctx, const KnnOptions& options) const;
  [[nodiscard]] KnnResult knn_into(const Context& ctx, const TensorView& queries,
                                   const KnnBuffers& out, const KnnOptions& options) const;

  [[nodiscard]] Neighbors radius_search(const Context& ctx, const TensorView& queries,
                                        const RadiusSearchOptions& options) const;
  [[nodiscard]] Neighbors radius_search(const Context& ctx,
                                        const RadiusSearchOptions& options) const;
  [[nodiscard]] Neighbors radius_search_into(const Context& ctx, const TensorView& queries,
                                             const NeighborBuffers& out,
                                             const RadiusSearchOptions& options) const;

  [[nodiscard]] Features geometric_features(const Context& ctx, const TensorView& queries,
                                            const FeatureOptions& options) const;
  [[nodiscard]] Features geometric_features(const Context& ctx,
                                            const FeatureOptions& options) const;

  /// The index's own copy, which must not be written. 16-bit points are held as float32.
  [[nodiscard]] const Tensor& points() const;
  [[nodiscard]] const std::optional<Tensor>& point_splits() const;

  /// All the memory that it holds on its device.
  [[nodiscard]] int64_t nbytes() const;

 private:
  std::shared_ptr<const detail::IndexData> data_;
};

}  // namespace nearfield
