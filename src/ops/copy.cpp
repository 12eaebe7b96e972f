#include "nearfield/copy.h"

#include "core/backend.h"
#include "core/checker.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

Tensor convert(const Context& ctx, const TensorView& source, DType dtype) {
  Tensor target = ctx.empty(source.shape(), dtype);
  if (target.size() > 0) ops_for(ctx).convert(ctx, source, target);
  return target;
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
  return check.run([&] {
    if (source.device() == ctx.device()) return convert(ctx, source, source.dtype());
    const Tensor packed = prepare(Context::cpu(), source, source.dtype());
    Tensor target = ctx.empty(source.shape(), source.dtype());
    if (target.size() > 0) {
      backend_for(ctx.device()).upload(ctx, target.data(), packed.data(), target.nbytes());
    }
    return target;
  });
}

Tensor copy_to_cpu(const Context& ctx, const TensorView& source) {
  const Checker check("copy_to_cpu", ctx);
  check.device("source", source);
  return check.run([&] {
    const Tensor packed = prepare(ctx, source, source.dtype());
    Tensor target = Context::cpu().empty(source.shape(), source.dtype());
    if (target.size() > 0) {
      backend_for(ctx.device()).download(ctx, target.data(), packed.data(), target.nbytes());
    }
    return target;
  });
}

}  // namespace nearfield
