#include "ops/ragged.h"

#include <functional>
#include <numeric>

#include "core/backend.h"
#include "nearfield/copy.h"
#include "nearfield/ragged.h"
#include "ops/grouping.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

bool is_whole(DType dtype) { return dtype == int32 || dtype == int64; }

/// The elements of one item of [P, ...].
int64_t item_size(const TensorView& values) {
  return std::reduce(values.shape().begin() + 1, values.shape().end(), int64_t{1},
                     std::multiplies());
}

/// Returns the shape of the result, in which `row_shape` takes the place of each row's items.
Shape check_ragged(const Checker& check, const TensorView& values, const TensorView& splits,
                   const Shape& row_shape, const TensorView* out) {
  check.device("values", values);
  if (values.ndim() == 0) check.fail("values must have shape (num_values, ...), got ()");
  Dim num_splits{.name = "num_rows + 1"};
  check.shape("splits", splits, {num_splits});
  check.index_dtype("splits", splits.dtype());
  check.at_least("the length of splits", *num_splits, 1);
  Shape shape = values.shape();
  shape.front() = *num_splits - 1;
  shape.insert(shape.begin() + 1, row_shape.begin(), row_shape.end());
  if (out != nullptr) {
    OutputChecks(check, {{"values", &values}, {"splits", &splits}})
        .require("out", *out, shape, values.dtype());
  }
  return shape;
}

RaggedArgs pack_rows(const Checker& check, const TensorView& values, const TensorView& splits,
                     bool check_splits) {
  RaggedArgs rows{.splits = prepare(check.context(), splits, int64), .num_slots = values.shape(0)};
  ValueChecks checks(check);
  if (check_splits) checks.require("splits", rows.splits, Rule::open_splits, rows.num_slots);
  checks.finish();
  return rows;
}

/// This and the next allocate the result if `out` is null.
Tensor sum_each_row(const Context& ctx, const TensorView& values, const TensorView& splits,
                    const TensorView* out, const RaggedSumOptions& options) {
  const Checker check("ragged_sum", ctx);
  const Shape shape = check_ragged(check, values, splits, {}, out);
  check_reducible(check, "values", values);
  return check.run([&] {
    RaggedArgs rows = pack_rows(check, values, splits, options.check);
    const bool may_fail = options.check && is_whole(values.dtype());
    if (may_fail) rows.checked_by = check.op();
    // An error has to leave the caller's buffer as it was.
    Tensor sums = output(ctx, may_fail ? nullptr : out, shape, values.dtype());
    reduce_rows_into(ctx, rows, values, Reduction::sum, sums);
    if (may_fail && out != nullptr) copy_into(ctx, sums, *out);
    return sums;
  });
}

Tensor pad_rows(const Context& ctx, const TensorView& values, const TensorView& splits,
                int64_t width, const TensorView* out, const RaggedToDenseOptions& options) {
  const Checker check("ragged_to_dense", ctx);
  check.at_least("width", width, 0);
  const Shape shape = check_ragged(check, values, splits, {width}, out);
  Tensor slots;
  Tensor items;
  Tensor dense;
  check.run([&] {
    const RaggedArgs rows = pack_rows(check, values, splits, options.check);
    dense = output(ctx, out, shape, values.dtype());
    slots = ctx.empty({shape.front(), width}, int64);
    ops_for(ctx).number_padded_slots(ctx, rows, slots);
    items = reshaped(ctx, {values, nullptr}, {values.shape(0), item_size(values)});
  });
  const Tensor rows = reshaped(ctx, dense, {shape.front(), width, item_size(values)});
  gather_rows(check, items, slots, &rows, {.fill = options.fill, .check = false});
  return dense;
}

}  // namespace

void check_reducible(const Checker& check, const char* name, const TensorView& values) {
  const DType dtype = values.dtype();
  if (is_whole(dtype)) return;
  if (dtype.kind != DType::Kind::floating && dtype.kind != DType::Kind::bfloat) {
    check.fail<TypeError>(name, " must be floating-point, int32 or int64, got ", dtype);
  }
  check.floating(name, values);
}

void reduce_rows_into(const Context& ctx, const RaggedArgs& rows, const TensorView& values,
                      Reduction reduction, const Tensor& out,
                      const std::optional<Tensor>& sources) {
  const DType dtype = is_whole(out.dtype()) ? out.dtype() : compute_dtype(out.dtype());
  compute_as(ctx, dtype, out, [&](const Tensor& wide) {
    ops_for(ctx).reduce_rows(ctx, rows, prepare(ctx, values, dtype), reduction,
                             reshaped(ctx, wide, {wide.shape(0), item_size(wide)}), sources);
  });
}

Tensor ragged_sum(const Context& ctx, const TensorView& values, const TensorView& splits,
                  const RaggedSumOptions& options) {
  return sum_each_row(ctx, values, splits, nullptr, options);
}

void ragged_sum_into(const Context& ctx, const TensorView& values, const TensorView& splits,
                     const TensorView& out, const RaggedSumOptions& options) {
  sum_each_row(ctx, values, splits, &out, options);
}

Tensor ragged_to_dense(const Context& ctx, const TensorView& values, const TensorView& splits,
                       int64_t width, const RaggedToDenseOptions& options) {
  return pad_rows(ctx, values, splits, width, nullptr, options);
}

void ragged_to_dense_into(const Context& ctx, const TensorView& values, const TensorView& splits,
                          int64_t width, const TensorView& out,
                          const RaggedToDenseOptions& options) {
  pad_rows(ctx, values, splits, width, &out, options);
}

namespace {

void describe_ops() {
  struct Sum : RaggedSumOptions {
    TensorView values, splits;
  };
  describe<Sum>("ragged_sum", {NF_ARG(values), NF_ARG(splits, .kind = Kind::splits), NF_ARG(check)},
                {"out"}, [](const Context& ctx, const Sum& call) {
                  return results(ragged_sum(ctx, call.values, call.splits, call));
                });

  struct ToDense : RaggedToDenseOptions {
    TensorView values, splits;
    int64_t width;
  };
  describe<ToDense>(
      "ragged_to_dense",
      {NF_ARG(values), NF_ARG(splits, .kind = Kind::splits), NF_ARG(width),
       NF_ARG(fill, .kind = Kind::fill), NF_ARG(check)},
      {"out"}, [](const Context& ctx, const ToDense& call) {
        return results(ragged_to_dense(ctx, call.values, call.splits, call.width, call));
      });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
