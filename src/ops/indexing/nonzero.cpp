#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/indexing.h"
#include "ops/indexing/selection.h"
#include "ops/outputs.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

void check_input(const Checker& check, const TensorView& x) {
  check_indexable(check, x);
  if (x.dtype().kind == DType::Kind::record) {
    check.fail<TypeError>("x must hold numbers or booleans, got ", x.dtype());
  }
}

}  // namespace

Tensor nonzero(const Context& ctx, const TensorView& x) {
  const Checker check("nonzero", ctx);
  check_input(check, x);
  return check.run([&] { return ops_for(ctx).nonzero(ctx, x, nullptr); });
}

NonzeroResult nonzero(const Context& ctx, const TensorView& x, int64_t capacity) {
  const Checker check("nonzero", ctx);
  check.at_least("capacity", capacity, 0);
  NonzeroResult result = check.run([&] {
    return NonzeroResult{.indices = ctx.empty({x.ndim(), capacity}, int64),
                         .count = ctx.empty({}, int64)};
  });
  nonzero_into(ctx, x, result.indices, result.count);
  return result;
}

void nonzero_into(const Context& ctx, const TensorView& x, const TensorView& indices,
                  const TensorView& count) {
  const Checker check("nonzero", ctx);
  check_input(check, x);
  Dim capacity{.name = "capacity"};
  check.shape("indices", indices, {x.ndim(), capacity});
  OutputChecks buffers(check, {{.name = "x", .tensor = &x}});
  buffers.require("indices", indices, indices.shape(), int64);
  buffers.require("count", count, {}, int64);
  const NonzeroOutputs outputs{.indices = indices, .count = count};
  check.run([&] { ops_for(ctx).nonzero(ctx, x, &outputs); });
}

namespace {

void describe_ops() {
  struct Call {
    TensorView x;
    std::optional<int64_t> capacity;
  };
  describe<Call>("nonzero", {NF_ARG(x), NF_ARG(capacity)}, {"indices", "count?"},
                 [](const Context& ctx, const Call& call) {
                   if (!call.capacity) return results(nonzero(ctx, call.x), registry::Result());
                   auto [indices, count] = nonzero(ctx, call.x, *call.capacity);
                   return results(std::move(indices), std::move(count));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
