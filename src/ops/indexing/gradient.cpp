// The adjoint of `index_get`: zeros, with each value added at the place that it was read from.

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/backend.h"
#include "nearfield/indexing.h"
#include "ops/grouping_gradients.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

constexpr int64_t kMostRows = INT32_MAX - 1023;  // that `gather` takes

const TensorView* array_in(const IndexItem& item) { return std::get_if<TensorView>(&item); }

bool may_repeat(const IndexItem& item) {
  return array_in(item) != nullptr && array_in(item)->ndim() > 0 &&
         array_in(item)->dtype() != boolean;
}

bool takes_whole_axes(const IndexItem& item) {
  const auto* slice = std::get_if<Slice>(&item);
  if (slice == nullptr) return std::holds_alternative<Ellipsis>(item);
  return slice->step == 1 && slice->start.value_or(0) == 0 &&
         slice->stop.value_or(INT64_MAX) == INT64_MAX;
}

/// Drops the items at the end that take axes whole, and returns how many axes come before those.
int trim(Index& index, int ndim) {
  const auto is_ellipsis = [](const IndexItem& item) {
    return std::holds_alternative<Ellipsis>(item);
  };
  if (std::any_of(index.begin(), index.end() - 1, is_ellipsis)) return ndim;
  while (takes_whole_axes(index.back())) index.pop_back();
  int axes = 0;
  for (const IndexItem& item : index) {
    const bool is_mask = array_in(item) != nullptr && array_in(item)->dtype() == boolean;
    if (!std::holds_alternative<NewAxis>(item)) axes += is_mask ? array_in(item)->ndim() : 1;
  }
  return axes;
}

void set_all(const Context& ctx, const TensorView& x, int32_t value, bool accumulate) {
  index_set(ctx, x, {Ellipsis{}}, {&value, {}, {}, int32, Device::cpu()},
            {.accumulate = accumulate});
}

/// A row-major tensor as rows of reals.
TensorView as_rows(const TensorView& x, int64_t rows) {
  const bool is_complex = x.dtype().kind == DType::Kind::complex;
  const DType real = is_complex ? DType{DType::Kind::floating, x.dtype().itemsize / 2} : x.dtype();
  return {x.data(), {rows, x.nbytes() / real.itemsize / rows}, {}, real, x.device()};
}

/// As the gradient of `gather`, whose sums do not drift however often a row is picked.
void spread(const Context& ctx, const TensorView& values, const Index& index, const Shape& leading,
            int64_t count, const Tensor& out) {
  const Tensor numbers = ctx.empty({count + 1}, int64);
  ops_for(ctx).even_splits(ctx, 1, numbers);
  const TensorView from_one(numbers.data<int64_t>() + 1, leading, {}, int64, ctx.device());
  // An entry that is out of range gives zero, and so the row -1.
  const Tensor picked = index_get(ctx, prepare(ctx, from_one, int32), index, {.check = false});
  const Tensor rows = reshaped(ctx, picked, {picked.size()});
  set_all(ctx, rows, -1, true);
  const Tensor packed = prepare(ctx, values, values.dtype());
  const TensorView sums = as_rows(out, count);
  spread_rows(ctx, as_rows(packed, rows.size()), rows, {}, sums.shape(), false, &sums);
}

struct Call {
  TensorView values;
  Index index;
  Shape shape;
};

registry::Results add_up(const Context& ctx, Call& call) {
  const DType dtype = call.values.dtype();
  Tensor out = ctx.empty(call.shape, dtype);
  if (call.values.size() > 0 && out.size() > 0 && std::ranges::any_of(call.index, may_repeat)) {
    const Shape leading(call.shape.begin(), call.shape.begin() + trim(call.index, out.ndim()));
    const int64_t count =
        std::reduce(leading.begin(), leading.end(), int64_t{1}, std::multiplies());
    if (count <= kMostRows) {
      spread(ctx, call.values, call.index, leading, count, out);
      return results(std::move(out));
    }
  }
  // A 16-bit sum would stop growing after a few hundred terms.
  return results(
      compute_as(ctx, dtype.itemsize == 2 ? float32 : dtype, out, [&](const Tensor& sums) {
        set_all(ctx, sums, 0, false);
        index_set(ctx, sums, call.index, call.values, {.accumulate = true, .check = false});
      }));
}

void describe_ops() {
  describe<Call>({"index_get_backward", "index_get"},
                 {NF_ARG(values), NF_ARG(index), NF_ARG(shape)}, {"out"}, add_up);
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
