#include "ops/grouping.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <span>

#include "algorithms/indexing/number.h"
#include "core/backend.h"
#include "nearfield/indexing.h"
#include "ops/clouds.h"
#include "ops/grouping_gradients.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// Features of some shape, and indices into their rows.
class Grouping {
 public:
  /// With `summed`, the last axis of the indices is not one of the result's.
  Grouping(const Checker& check, const Shape& features, const TensorView& indices, bool summed)
      : check_(&check), indices_(&indices), result_(indices.shape()) {
    check.device("indices", indices);
    check.index_dtype("indices", indices.dtype());
    if (features.empty() || features.size() > 3) {
      check.fail("features must have shape (num_points,), (num_points, channels) or ",
                 "(batch, num_points, channels), got ", features);
    }
    const bool dense = features.size() == 3;
    if (indices.ndim() < (dense ? 1 : 0) + (summed ? 1 : 0) ||
        (dense && indices.shape(0) != features.front())) {
      check.fail("indices must have shape (", dense ? text("batch=", features.front(), ", ") : "",
                 summed ? "..., k)" : "...)", dense ? " to match features" : "", ", got ",
                 indices.shape());
    }
    num_clouds_ = dense ? features.front() : 1;
    cloud_rows_ = features.at(dense ? 1 : 0);
    if (num_rows() > kMaxPoints) {
      check.fail("features must have at most ", kMaxPoints, " rows, got ", features);
    }
    if (summed) result_.pop_back();
    for (const int64_t length : result_) num_results_ *= length;
    k_ = summed ? indices.shape(-1) : 1;
    if (features.size() > 1) result_.push_back(channels_ = features.back());
  }

  [[nodiscard]] const Shape& result_shape() const { return result_; }
  [[nodiscard]] int64_t num_rows() const { return num_clouds_ * cloud_rows_; }

  /// Features or a result as [rows, channels]. Those that are read are packed into `dtype`.
  [[nodiscard]] Tensor features(const TensorView& tensor, DType dtype) const {
    return reshaped(context(), prepare(context(), tensor, dtype), {num_rows(), channels_});
  }
  [[nodiscard]] Tensor values(const TensorView& tensor, DType dtype) const {
    return reshaped(context(), prepare(context(), tensor, dtype), {num_results_, channels_});
  }

  void check_like(const char* name, const TensorView& tensor, const Shape& shape) const {
    check_->device(name, tensor);
    check_->floating(name, tensor);
    if (tensor.shape() != shape) {
      check_->fail(name, " must have shape ", shape, " to match indices, got ", tensor.shape());
    }
  }

  [[nodiscard]] RowPicks picks(bool check_range) const {
    RowPicks picks{.indices = prepare(context(), *indices_, indices_->dtype()),
                   .num_clouds = num_clouds_,
                   .cloud_rows = cloud_rows_,
                   .k = k_};
    ValueChecks values(*check_);
    if (check_range) values.require("indices", picks.indices, Rule::index, cloud_rows_);
    values.finish();
    return picks;
  }

 private:
  [[nodiscard]] const Context& context() const { return check_->context(); }

  const Checker* check_;
  const TensorView* indices_;
  Shape result_;
  int64_t num_clouds_ = 1;
  int64_t cloud_rows_ = 0;
  int64_t channels_ = 1;
  int64_t num_results_ = 1;
  int64_t k_ = 1;
};

std::complex<double> value_of(const TensorView& number) {
  const Context host = Context::cpu();
  std::complex<double> value;
  ops_for(host).cast(host, number, {&value, {}, {}, complex128, Device::cpu()});
  return value;
}

/// Reals may be rounded, but not to an infinity. Any whole number has a truth value.
bool is_same_number(const TensorView& given, const TensorView& cast) {
  const std::complex<double> before = value_of(given);
  const std::complex<double> after = value_of(cast);
  if (cast.dtype() == boolean)
    return std::isfinite(before.real()) && before == std::trunc(before.real());
  if (!is_inexact(cast.dtype())) return before == after;
  return std::isinf(before.real()) == std::isinf(after.real()) &&
         std::isinf(before.imag()) == std::isinf(after.imag()) &&
         (before.imag() == 0 || cast.dtype().kind == DType::Kind::complex);
}

/// The fill as a 0-d tensor on the CPU, unless all its bits are zero.
std::optional<Tensor> fill_element(const Checker& check, const TensorView& fill, DType dtype) {
  if (fill.ndim() != 0 || fill.device() != Device::cpu()) {
    check.fail("fill must be one number on the CPU, got shape ", fill.shape(), " on ",
               fill.device());
  }
  if (dtype.kind == DType::Kind::record || fill.dtype().kind == DType::Kind::record) {
    check.fail<TypeError>("fill must be left at zero for records, got features of dtype ", dtype);
  }
  const Context host = Context::cpu();
  Tensor element = host.empty({}, dtype);
  ops_for(host).cast(host, fill, element);
  if (!is_same_number(fill, element)) {
    const std::complex<double> value = value_of(fill);
    check.fail("fill must be a value of ", dtype, ", got ",
               value.imag() == 0 ? text(value.real()) : text(value));
  }
  const std::span bytes(element.data<std::byte>(), element.nbytes());
  if (std::ranges::count(bytes, std::byte{0}) == element.nbytes()) return {};
  return element;
}

}  // namespace

Tensor gather_rows(const Checker& check, const TensorView& features, const TensorView& indices,
                   const TensorView* out, const GatherOptions& options) {
  const Context& ctx = check.context();
  check.device("features", features);
  const Grouping grouping(check, features.shape(), indices, false);
  const DType dtype = features.dtype();
  const auto fill = options.fill ? fill_element(check, *options.fill, dtype) : std::nullopt;
  if (out != nullptr) {
    OutputChecks(check, {{"features", &features}, {"indices", &indices}})
        .require("out", *out, grouping.result_shape(), dtype);
  }
  return check.run([&] {
    const RowPicks picks = grouping.picks(options.check);
    Tensor result = output(ctx, out, grouping.result_shape(), dtype);
    if (result.size() == 0) return result;
    if (grouping.num_rows() == 0) {
      const uint8_t zero = 0;
      const TensorView zeros(&zero, {}, {}, uint8, Device::cpu());
      ops_for(ctx).fill_unpicked(ctx, picks, fill ? *fill : zeros, result);
      return result;
    }
    // Unchecked, index_get gives zeros for the row after the last.
    const Tensor rows = ctx.empty({indices.size()}, int64);
    ops_for(ctx).number_picks(ctx, picks, rows);
    index_get_into(ctx, grouping.features(features, dtype), {rows}, grouping.values(result, dtype),
                   {.check = false});
    if (fill) ops_for(ctx).fill_unpicked(ctx, picks, *fill, result);
    return result;
  });
}

Tensor sum_rows(const Checker& check, const TensorView& features, const TensorView& indices,
                const TensorView& weights, const TensorView* out,
                const InterpolateOptions& options) {
  const Context& ctx = check.context();
  check.device("features", features);
  check.floating("features", features);
  const Grouping grouping(check, features.shape(), indices, true);
  grouping.check_like("weights", weights, indices.shape());
  if (out != nullptr) {
    OutputChecks(check, {{"features", &features}, {"indices", &indices}, {"weights", &weights}})
        .require("out", *out, grouping.result_shape(), features.dtype());
  }
  return check.run([&] {
    const RowPicks picks = grouping.picks(options.check);
    const DType dtype = compute_dtype(features.dtype());
    const Tensor result = output(ctx, out, grouping.result_shape(), features.dtype());
    return compute_as(ctx, dtype, result, [&](const Tensor& sums) {
      ops_for(ctx).interpolate(ctx, picks, grouping.features(features, dtype),
                               prepare(ctx, weights, dtype), grouping.values(sums, dtype));
    });
  });
}

Tensor gather(const Context& ctx, const TensorView& features, const TensorView& indices,
              const GatherOptions& options) {
  return gather_rows(Checker("gather", ctx), features, indices, nullptr, options);
}

void gather_into(const Context& ctx, const TensorView& features, const TensorView& indices,
                 const TensorView& out, const GatherOptions& options) {
  gather_rows(Checker("gather", ctx), features, indices, &out, options);
}

Tensor interpolate(const Context& ctx, const TensorView& features, const TensorView& indices,
                   const TensorView& weights, const InterpolateOptions& options) {
  return sum_rows(Checker("interpolate", ctx), features, indices, weights, nullptr, options);
}

void interpolate_into(const Context& ctx, const TensorView& features, const TensorView& indices,
                      const TensorView& weights, const TensorView& out,
                      const InterpolateOptions& options) {
  sum_rows(Checker("interpolate", ctx), features, indices, weights, &out, options);
}

Tensor spread_rows(const Context& ctx, const TensorView& values, const TensorView& indices,
                   const std::optional<TensorView>& weights, const Shape& features_shape,
                   bool check_range, const TensorView* given) {
  const Checker check(weights ? "interpolate" : "gather", ctx);
  const Grouping grouping(check, features_shape, indices, weights.has_value());
  grouping.check_like("the gradient", values, grouping.result_shape());
  if (weights) grouping.check_like("weights", *weights, indices.shape());
  return check.run([&] {
    const DType dtype = compute_dtype(values.dtype());
    const RowPicks picks = grouping.picks(check_range);
    const Tensor result = output(ctx, given, features_shape, values.dtype());
    return compute_as(ctx, dtype, result, [&](const Tensor& sums) {
      ops_for(ctx).spread_rows(ctx, picks, grouping.values(values, dtype),
                               prepare(ctx, weights, dtype), grouping.features(sums, dtype));
    });
  });
}

namespace {

/// The gradient of the weights of `interpolate`, given that of its result.
Tensor dot_rows(const Context& ctx, const TensorView& features, const TensorView& indices,
                const TensorView& values) {
  const Checker check("interpolate", ctx);
  check.device("features", features);
  check.floating("features", features);
  const Grouping grouping(check, features.shape(), indices, true);
  grouping.check_like("the gradient", values, grouping.result_shape());
  return check.run([&] {
    const DType dtype = compute_dtype(features.dtype());
    Tensor dots = ctx.empty(indices.shape(), dtype);
    ops_for(ctx).dot_rows(ctx, grouping.picks(false), grouping.features(features, dtype),
                          grouping.values(values, dtype), dots);
    return dots;
  });
}

void describe_ops() {
  struct Gather : GatherOptions {
    TensorView features, indices;
  };
  describe<Gather>(
      "gather",
      {NF_ARG(features), NF_ARG(indices), NF_ARG(fill, .kind = Kind::fill), NF_ARG(check)}, {"out"},
      [](const Context& ctx, const Gather& call) {
        return results(gather(ctx, call.features, call.indices, call));
      });

  struct Interpolate : InterpolateOptions {
    TensorView features, indices, weights;
  };
  describe<Interpolate>(
      "interpolate",
      {NF_ARG(features), NF_ARG(indices), NF_ARG(weights, .kind = Kind::weights), NF_ARG(check)},
      {"out"}, [](const Context& ctx, const Interpolate& call) {
        return results(interpolate(ctx, call.features, call.indices, call.weights, call));
      });

  struct Spread {
    TensorView values, indices;
    std::optional<TensorView> weights;
    Shape shape;
    bool check;
  };
  describe<Spread>({"spread_rows", "gather"},
                   {NF_ARG(values), NF_ARG(indices), NF_ARG(weights), NF_ARG(shape),
                    NF_ARG(check, .presence = Presence::direct)},
                   {"out"}, [](const Context& ctx, const Spread& call) {
                     return results(spread_rows(ctx, call.values, call.indices, call.weights,
                                                call.shape, call.check));
                   });

  struct Dot {
    TensorView features, indices, values;
  };
  describe<Dot>({"dot_rows", "interpolate"}, {NF_ARG(features), NF_ARG(indices), NF_ARG(values)},
                {"out"}, [](const Context& ctx, const Dot& call) {
                  return results(dot_rows(ctx, call.features, call.indices, call.values));
                });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
