#pragma once

// What all searches check and pack in the same way.

#include <atomic>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/checker.h"
#include "core/search_args.h"
#include "nearfield/spatial_index.h"
#include "ops/clouds.h"
#include "ops/outputs.h"

namespace nearfield {

struct detail::IndexData {
  CloudsArgs clouds;
  TreeMemory tree;
  Context home;  ///< The memory is freed in the order of its stream.
  mutable std::atomic<bool> used_elsewhere = false;

  explicit IndexData(Context ctx) : home(std::move(ctx)) {}
  IndexData(const IndexData&) = delete;
  IndexData& operator=(const IndexData&) = delete;
  ~IndexData();
};

/// The arguments that say which pairs a search may keep.
struct SearchRequest {
  const TensorView* points;
  const TensorView* queries;  ///< Null if the points are their own.
  const detail::IndexData* index = nullptr;
  const char* queries_name = "queries";
  const char* radius_name = "radius";
  std::variant<std::monostate, double, TensorView> radius{};
  std::optional<TensorView> point_splits{}, query_splits{}, box{}, periodic_by_cloud{};
  std::vector<bool> periodic{};
  DType index_dtype = int64;
  Metric metric = Metric::l2;
  bool exclude_self = false;
  bool exclude_coincident = false;
  bool half = false;
  bool check = true;

  /// Takes the options that all searches have.
  template <class Options>
  void take(const Options& options) {
    point_splits = options.point_splits;
    query_splits = options.query_splits;
    index_dtype = options.index_dtype;
    metric = options.metric;
    exclude_self = options.exclude_self;
    exclude_coincident = options.exclude_coincident;
    check = options.check;
  }

  /// Takes those of a search that may have a box.
  template <class Options>
  void take_box(const Options& options) {
    box = options.box;
    periodic = options.periodic;
    periodic_by_cloud = options.periodic_by_cloud;
  }
};

/// A request whose devices, shapes, dtypes and numbers are right.
class CheckedSearch {
 public:
  CheckedSearch(const Checker& check, SearchRequest request);

  [[nodiscard]] int64_t dim() const { return *dims_.dim; }
  [[nodiscard]] int64_t cloud_size() const { return *num_points_; }
  [[nodiscard]] int64_t dense_clouds() const { return dims_.dense ? *dims_.batch : 1; }
  [[nodiscard]] int64_t num_rows() const { return dense_clouds() * *num_queries_; }
  [[nodiscard]] DType distance_dtype() const;

  /// [M] or [B, M], followed by `more`.
  [[nodiscard]] Shape row_shape(const Shape& more = {}) const;

  [[nodiscard]] OutputChecks output_checks() const;

  /// Brings the tensors into the back end's form, and checks their values.
  void pack(SearchArgs& args) const;

 private:
  void check_options() const;
  void check_radius();
  void check_periodic_axes();
  void check_distances_are_finite(const SearchArgs& args) const;

  const Checker* check_;
  SearchRequest request_;
  BatchDims dims_;
  Dim num_points_{.name = "num_points"};
  Dim num_queries_{.name = "num_queries"};
};

/// Checks a box for points with these dimensions. It may be on the CPU.
void check_box(const Checker& check, const TensorView& box, BatchDims& dims);

/// The box on the context's device, row-major and in `dtype`.
Tensor pack_box(const Context& ctx, const TensorView& box, DType dtype);

// The searches behind the public functions. They allocate the results if `out` is null.

Neighbors search_radius(const Context& ctx, SearchRequest request, const NeighborBuffers* out,
                        const RadiusSearchOptions& given);
KnnResult search_nearest(const Context& ctx, SearchRequest request, const KnnBuffers* out,
                         const KnnOptions& options);
Features search_features(const Context& ctx, SearchRequest request, const FeatureBuffers* out,
                         const FeatureOptions& options);

}  // namespace nearfield
