#include "ops/search/request.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "nearfield/copy.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"

namespace nearfield {
namespace {

CloudsArgument point_set(const SearchRequest& request) {
  return {"points", request.points, "point_splits", &request.point_splits};
}

CloudsArgument query_set(const SearchRequest& request) {
  return {request.queries_name, request.queries, "query_splits", &request.query_splits};
}

uint32_t periodic_axes(const std::vector<bool>& flags, int64_t dim) {
  uint32_t axes = 0;
  for (int axis = 0; axis < dim; ++axis) {
    if (flags.empty() || flags.at(flags.size() == 1 ? 0 : axis)) axes |= 1U << axis;
  }
  return axes;
}

/// For an argument that may stay on the CPU.
Context home_of(const Checker& check, const TensorView& tensor) {
  return tensor.device() == Device::cpu() ? Context::cpu() : check.context();
}

/// Lengths below this power of two have a finite distance in `dtype`, with `spare_bits` to spare.
int finite_exponent(DType dtype, Metric metric, int spare_bits = 0) {
  const int bits = dtype == float64 ? std::numeric_limits<double>::max_exponent
                                    : std::numeric_limits<float>::max_exponent;
  return (bits - spare_bits) / (metric == Metric::l2 ? 2 : 1);
}

}  // namespace

CheckedSearch::CheckedSearch(const Checker& check, SearchRequest request)
    : check_(&check), request_(std::move(request)), dims_{.dense = request_.points->ndim() == 3} {
  if (request_.index != nullptr) {
    if (request_.point_splits)
      check.fail("point_splits must be unset, since the index has its own");
    request_.point_splits = request_.index->clouds.splits;
  }
  point_set(request_).check(check, dims_, num_points_);
  if (const TensorView* queries = request_.queries) {
    query_set(request_).check(check, dims_, num_queries_);
    check.same_precision(request_.queries_name, *queries, "points", *request_.points);
  } else {
    num_queries_ = num_points_;
  }
  check_options();
  check_radius();
  if (request_.box) check_box(check, *request_.box, dims_);
  check_periodic_axes();
}

void CheckedSearch::check_options() const {
  const Checker& check = *check_;
  const bool has_queries = request_.queries != nullptr;
  check.index_dtype("index_dtype", request_.index_dtype);
  if (has_queries && request_.exclude_self) {
    check.fail("exclude_self goes by index and needs the points as their own ",
               request_.queries_name, "; with separate ones, use exclude_coincident");
  }
  if (request_.half && (has_queries || tensor_in(request_.radius) != nullptr)) {
    check.fail("half needs one radius and the points as their own queries, got ",
               has_queries ? "separate queries" : "a radius per query");
  }
  if (!has_queries && request_.query_splits)
    check.fail("query_splits needs ", request_.queries_name);
  if (has_queries && request_.point_splits.has_value() != request_.query_splits.has_value()) {
    check.fail("point_splits and query_splits must be given together, got only ",
               request_.point_splits ? "point_splits" : "query_splits");
  }
}

void CheckedSearch::check_radius() {
  const char* name = request_.radius_name;
  if (const TensorView* radii = tensor_in(request_.radius)) {
    check_->shape(name, *radii, {num_queries_}, dims_.dense_batch());
    check_->floating(name, *radii);
  } else if (const auto* radius = std::get_if<double>(&request_.radius)) {
    if (!(*radius >= 0)) check_->fail(name, " must not be negative or NaN, got ", *radius);
  } else {
    check_->fail(name, " must be set");
  }
}

void CheckedSearch::check_periodic_axes() {
  if (const TensorView* flags = tensor_in(request_.periodic_by_cloud)) {
    if (!request_.box) check_->fail("periodic axes need a box, got none");
    const Context home = home_of(*check_, *flags);
    const Checker at_home(check_->op(), home);
    at_home.shape("periodic", *flags, {dims_.num_clouds(), dims_.dim});
    if (flags->dtype() != boolean) {
      check_->fail<TypeError>("periodic must be bool, got ", flags->dtype());
    }
  }
  const int64_t count = std::ssize(request_.periodic);
  if (count > 1 && count != dim()) {
    check_->fail("periodic must be one flag or one for each of ", dim(), " axes, got ", count);
  }
  // One flag is the default of the front ends, and so says nothing.
  if (count > 1 && !request_.box && std::ranges::count(request_.periodic, true) > 0) {
    check_->fail("periodic axes need a box, got none");
  }
}

/// For a radius that overflows, and so would admit the pairs whose distances overflow too.
void CheckedSearch::check_distances_are_finite(const SearchArgs& args) const {
  // A difference has one bit more than a coordinate, and a sum those of the axes and a spare one.
  const auto sum_bits = static_cast<int>(std::bit_width<uint64_t>(dim())) + 1;
  const int exponent = finite_exponent(distance_dtype(), request_.metric, sum_bits) - 1;
  const std::string reach =
      text("coordinates, since ", request_.radius_name, " overflows ", distance_dtype(), ",");
  ValueChecks values(*check_);
  values.require(reach.c_str(), args.points.points, Rule::small, exponent);
  if (args.queries) values.require(reach.c_str(), args.queries->points, Rule::small, exponent);
  values.finish();
}

DType CheckedSearch::distance_dtype() const { return compute_dtype(request_.points->dtype()); }

Shape CheckedSearch::row_shape(const Shape& more) const {
  Shape shape = dims_.dense ? Shape{*dims_.batch, *num_queries_} : Shape{*num_queries_};
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

OutputChecks CheckedSearch::output_checks() const {
  return {*check_,
          {{"points", request_.points},
           {request_.queries_name, request_.queries},
           {request_.radius_name, tensor_in(request_.radius)},
           {"point_splits", tensor_in(request_.point_splits)},
           {"query_splits", tensor_in(request_.query_splits)},
           {"box", tensor_in(request_.box)},
           {"periodic", tensor_in(request_.periodic_by_cloud)}}};
}

void CheckedSearch::pack(SearchArgs& args) const {
  const Context& ctx = check_->context();
  const detail::IndexData* index = request_.index;
  ValueChecks values(*check_);
  ValueChecks* checked = request_.check ? &values : nullptr;
  args.points = index != nullptr ? index->clouds : point_set(request_).pack(ctx, checked);
  if (request_.queries != nullptr) args.queries = query_set(request_).pack(ctx, checked);
  if (!request_.check && (index == nullptr || args.queries)) {
    screen_splits(ctx, args.points, args.queries);
  }
  const int exponent = finite_exponent(distance_dtype(), request_.metric);
  if (const TensorView* radii = tensor_in(request_.radius)) {
    args.radii = prepare(ctx, *radii, distance_dtype());
    if (request_.check) {
      values.require(request_.radius_name, *args.radii, Rule::non_negative);
      values.observe(*args.radii, Rule::small, exponent);
    }
  } else {
    args.radius = std::get<double>(request_.radius);
  }
  if (request_.box) {
    args.box = {.vectors = pack_box(ctx, *request_.box, distance_dtype()),
                .periodic_axes = periodic_axes(request_.periodic, dim()),
                .checked_by = request_.check ? check_->op() : nullptr};
    if (const TensorView* flags = tensor_in(request_.periodic_by_cloud)) {
      args.box->periodic_by_cloud = pack_box(ctx, *flags, boolean);
    }
  }
  args.metric = request_.metric;
  args.exclude_self = request_.exclude_self;
  args.exclude_coincident = request_.exclude_coincident;
  args.half = request_.half;
  args.local_indices = dims_.dense;
  args.tree = index != nullptr ? &index->tree : nullptr;
  values.finish();
  // A radius a little below the power of two may be rounded up to it.
  const bool overflows = std::isfinite(args.radius) && args.radius > std::ldexp(0.999, exponent);
  if (request_.check && (overflows || values.saw_violation())) check_distances_are_finite(args);
}

void check_box(const Checker& check, const TensorView& box, BatchDims& dims) {
  const Context home = home_of(check, box);
  const Checker at_home(check.op(), home);
  at_home.floating("box", box);
  if (box.ndim() <= 1) {
    at_home.shape("box", box, {dims.dim});
  } else if (box.ndim() == 2) {
    at_home.shape("box", box, {dims.dim, dims.dim});
  } else {
    at_home.shape("box", box, {dims.num_clouds(), dims.dim, dims.dim});
  }
  if (*dims.dim > kMaxBoxDim) {
    check.fail("box must have at most ", kMaxBoxDim, " dimensions, got ", *dims.dim);
  }
}

Tensor pack_box(const Context& ctx, const TensorView& box, DType dtype) {
  if (box.device() == ctx.device()) return prepare(ctx, box, dtype);
  return copy(ctx, prepare(Context::cpu(), box, dtype));
}

}  // namespace nearfield
