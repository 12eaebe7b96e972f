#include <algorithm>
#include <utility>

#include "algorithms/indexing/number.h"
#include "core/backend.h"
#include "core/checker.h"
#include "core/layout.h"
#include "nearfield/copy.h"
#include "nearfield/indexing.h"
#include "ops/indexing/operands.h"
#include "ops/indexing/selection.h"
#include "ops/outputs.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

using Kind = DType::Kind;

/// The size of the narrowest IEEE float that NumPy takes to hold the dtype's values.
int64_t float_bytes(DType dtype) {
  if (dtype == bfloat16) return 4;
  return is_inexact(dtype) ? alignment_of(dtype) : std::min<int64_t>(2 * dtype.itemsize, 8);
}

/// numpy.result_type
DType common_dtype(DType a, DType b) {
  if (a == b || b == boolean) return a;
  if (a == boolean) return b;
  if (is_inexact(a) || is_inexact(b)) {
    const int64_t bytes = std::max(float_bytes(a), float_bytes(b));
    if (a.kind != Kind::complex && b.kind != Kind::complex) {
      return {.kind = Kind::floating, .itemsize = bytes};
    }
    return {.kind = Kind::complex, .itemsize = 2 * bytes};
  }
  if (a.kind == b.kind) return a.itemsize > b.itemsize ? a : b;
  if (a.kind == Kind::unsigned_int) std::swap(a, b);
  if (b == uint64) return float64;
  return {.kind = Kind::signed_int, .itemsize = std::max(a.itemsize, 2 * b.itemsize)};
}

void check_dtypes(const Checker& check, const TensorView& x, const TensorView& values,
                  bool accumulate) {
  if (x.dtype().kind == Kind::record || values.dtype().kind == Kind::record) {
    check.same_dtype("values", values, "x", x);
    if (accumulate) check.fail<TypeError>("accumulate needs numbers in x, got ", x.dtype());
    return;
  }
  // Values on the CPU are cast there, and a plain copy needs no arithmetic.
  const bool casts = values.dtype() != x.dtype() && values.device() == x.device();
  const bool in_double = accumulate
                             ? needs_double(common_dtype(x.dtype(), values.dtype()))
                             : casts && (needs_double(x.dtype()) || needs_double(values.dtype()));
  if (in_double && !backend_for(x.device()).has_float64(x.device().index)) {
    check.fail<TypeError>("values of ", values.dtype(), " for an x of ", x.dtype(),
                          " need float64, in which ", x.device(), " cannot compute");
  }
}

/// As in NumPy, the values may have extra leading axes of length 1.
void check_broadcast(const Checker& check, const Shape& values, const Shape& shape) {
  auto wanted = shape.rbegin();
  for (auto length = values.rbegin(); length != values.rend(); ++length) {
    const int64_t expected = wanted != shape.rend() ? *wanted++ : 1;
    if (*length == 1 || *length == expected) continue;
    check.fail("values must broadcast to the indexed shape ", shape, ", got ", values);
  }
}

TensorView broadcast_to(const TensorView& values, const Shape& shape) {
  Strides strides(shape.size(), 0);
  for (int back = 1; back <= std::min<int>(values.ndim(), std::ssize(shape)); ++back) {
    if (values.shape(-back) != 1) strides.end()[-back] = values.strides().end()[-back];
  }
  return restride(values, 0, shape, std::move(strides));
}

/// The values in `dtype`, on the device of `x` and apart from it.
Tensor stage(const Context& ctx, const TensorView& x, const TensorView& values, DType dtype) {
  Tensor staged(without_repeats(values), nullptr);
  if (values.dtype() != dtype) {
    const Context owner = values.device() == ctx.device() ? ctx : Context::cpu();
    Tensor converted = owner.empty(staged.shape(), dtype);
    ops_for(owner).cast(owner, staged, converted);
    staged = std::move(converted);
  }
  return staged.device() != ctx.device() || may_overlap(staged, x) ? copy(ctx, staged) : staged;
}

}  // namespace

void index_set(const Context& ctx, const TensorView& x, const Index& index,
               const TensorView& values, const IndexSetOptions& options) {
  const Checker check("index_set", ctx);
  check_indexable(check, x);
  check_writable(check, "x", x);
  check_reachable(check, "values", values);
  check_dtypes(check, x, values, options.accumulate);
  check.run([&] {
    Selection selection = select(check, x, index);
    const Shape& shape = selection.base.shape();
    check_broadcast(check, values.shape(), shape);
    const bool empty = selection.base.size() == 0;
    if (options.check && (empty || options.accumulate)) check_entries(check, selection);
    if (empty) return;

    for (IndexColumn& column : selection.columns) {
      if (may_overlap(column.entries, x)) column.entries = copy(ctx, column.entries);
    }
    const Tensor staged = stage(ctx, x, values, options.accumulate ? values.dtype() : x.dtype());
    const TensorView spread = broadcast_to(staged, shape);
    const OpTable& ops = ops_for(ctx);
    if (options.accumulate) {
      ops.add_rows(ctx, selection, spread, common_dtype(x.dtype(), values.dtype()));
    } else if (!ops.set_rows(ctx, selection, spread, options.check && !selection.distinct)) {
      check_entries(check, selection);
    }
  });
}

namespace {

void describe_ops() {
  struct Call : IndexSetOptions {
    TensorView x, values;
    Index index;
  };
  describe<Call>(
      "index_set",
      {NF_ARG(x, .kind = registry::Kind::written), NF_ARG(index),
       NF_ARG(values, .kind = registry::Kind::values), NF_ARG(accumulate), NF_ARG(check)},
      {}, [](const Context& ctx, const Call& call) {
        index_set(ctx, call.x, call.index, call.values, call);
        return results();
      });
  describe<Call>({"index_set_copy", "index_set"},
                 {NF_ARG(x), NF_ARG(index), NF_ARG(values, .kind = registry::Kind::values),
                  NF_ARG(accumulate), NF_ARG(check)},
                 {"out"}, [](const Context& ctx, const Call& call) {
                   Tensor out = copy(ctx, call.x);
                   index_set(ctx, out, call.index, call.values, call);
                   return results(std::move(out));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
