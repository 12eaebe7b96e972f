#include "nearfield/copy.h"

#include "core/backend.h"
#include "core/checker.h"
#include "ops/outputs.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

Tensor convert(const Context& ctx, const TensorView& source, DType dtype) {
  Tensor target = ctx.empty(source.shape(), dtype);
  if (target.size() > 0) ops_for(ctx).convert(ctx, source, target);
  return target;
}

/// At least one of the two is on the context's device, and the other there or on the CPU.
void transfer(const Context& ctx, const TensorView& source, const TensorView& target) {
  if (target.size() == 0) return;
  const Backend& backend = backend_for(ctx.device());
  if (source.device() == target.device()) {
    ops_for(ctx).convert(ctx, source, target);
  } else if (target.device() == ctx.device()) {
    const Tensor packed = prepare(Context::cpu(), source, source.dtype());
    backend.upload(ctx, target.data(), packed.data(), target.nbytes());
  } else {
    const Tensor packed = prepare(ctx, source, source.dtype());
    backend.wait_unless_interrupted(ctx);
    backend.download(ctx, target.data(), packed.data(), target.nbytes());
  }
}

/// A copy in memory from `owner`.
Tensor transfer_to(const Checker& check, const TensorView& source, const Context& owner) {
  return check.run([&] {
    Tensor target = owner.empty(source.shape(), source.dtype());
    transfer(check.context(), source, target);
    return target;
  });
}

}  // namespace

Tensor prepare(const Context& ctx, const TensorView& source, DType dtype) {
  if (source.dtype() == dtype && source.is_contiguous()) return {source, nullptr};
  if (dtype == float64 && source.dtype().itemsize == 2) {
    return convert(ctx, convert(ctx, source, float32), dtype);
  }
  return convert(ctx, source, dtype);
}

Tensor copy(const Context& ctx, const TensorView& source) {
  const Checker check("copy", ctx);
  if (source.device() != Device::cpu()) check.device("source", source);
  return transfer_to(check, source, ctx);
}

Tensor copy_to_cpu(const Context& ctx, const TensorView& source) {
  const Checker check("copy_to_cpu", ctx);
  check.device("source", source);
  return transfer_to(check, source, Context::cpu());
}

void copy_into(const Context& ctx, const TensorView& source, const TensorView& out) {
  const Checker check("copy", ctx);
  if (source.device() != Device::cpu()) check.device("source", source);
  if (source.device() == Device::cpu() || out.device() != Device::cpu()) check.device("out", out);
  OutputChecks(check, {{"source", &source}})
      .require_on_any_device("out", out, source.shape(), source.dtype());
  check.run([&] { transfer(ctx, source, out); });
}

}  // namespace nearfield
