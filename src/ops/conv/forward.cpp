#include "core/backend.h"
#include "ops/conv/narrow.h"
#include "ops/conv/packed.h"
#include "ops/conv/tabulated.h"

namespace nearfield {
namespace {

/// Allocates the result if `given` is null.
Tensor convolve(const Context& ctx, const ConvCall& call, const TensorView* given = nullptr) {
  const Checker check(call.name(), ctx);
  const Shape shape = call.check_arguments(check);
  const DType dtype = call.features->dtype();
  if (given != nullptr) call.output_checks(check).require("out", *given, shape, dtype);

  return check.run([&] {
    PackedConv packed(check, call);
    Tensor out = given != nullptr ? Tensor(*given, nullptr) : ctx.empty(shape, dtype);
    if (packed.trivial()) {
      ops_for(ctx).conv.zero(ctx, out);
      return out;
    }
    if (convolve_on_table(ctx, call, packed, out) || convolve_narrow(ctx, call, packed, out))
      return out;
    const Tensor sums = packed.dtype() == dtype ? out : ctx.empty(shape, packed.dtype());
    // Kernels can normalise their own rows, but not their inputs.
    ops_for(ctx).continuous_conv(
        ctx, call.transposed ? packed.folded(GroupedBy::output) : packed.args(GroupedBy::output),
        sums);
    if (packed.dtype() != dtype) deliver(ctx, sums, out);
    return out;
  });
}

}  // namespace

Tensor continuous_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                       const TensorView& points, const TensorView& out_points,
                       const Neighbors& neighbors, const ContinuousConvOptions& options) {
  return convolve(
      ctx, ConvCall::continuous(false, features, filters, points, out_points, neighbors, options));
}

void continuous_conv_into(const Context& ctx, const TensorView& features, const TensorView& filters,
                          const TensorView& points, const TensorView& out_points,
                          const Neighbors& neighbors, const TensorView& out,
                          const ContinuousConvOptions& options) {
  convolve(ctx,
           ConvCall::continuous(false, features, filters, points, out_points, neighbors, options),
           &out);
}

Tensor continuous_conv_transpose(const Context& ctx, const TensorView& features,
                                 const TensorView& filters, const TensorView& points,
                                 const TensorView& out_points, const Neighbors& neighbors,
                                 const ContinuousConvOptions& options) {
  return convolve(
      ctx, ConvCall::continuous(true, features, filters, points, out_points, neighbors, options));
}

void continuous_conv_transpose_into(const Context& ctx, const TensorView& features,
                                    const TensorView& filters, const TensorView& points,
                                    const TensorView& out_points, const Neighbors& neighbors,
                                    const TensorView& out, const ContinuousConvOptions& options) {
  convolve(ctx,
           ConvCall::continuous(true, features, filters, points, out_points, neighbors, options),
           &out);
}

Tensor sparse_conv(const Context& ctx, const TensorView& features, const TensorView& filters,
                   const Neighbors& neighbors, const TensorView& kernel_index,
                   const SparseConvOptions& options) {
  return convolve(ctx,
                  ConvCall::sparse(false, features, filters, neighbors, kernel_index, options));
}

void sparse_conv_into(const Context& ctx, const TensorView& features, const TensorView& filters,
                      const Neighbors& neighbors, const TensorView& kernel_index,
                      const TensorView& out, const SparseConvOptions& options) {
  convolve(ctx, ConvCall::sparse(false, features, filters, neighbors, kernel_index, options), &out);
}

Tensor sparse_conv_transpose(const Context& ctx, const TensorView& features,
                             const TensorView& filters, const Neighbors& neighbors,
                             const TensorView& kernel_index, const SparseConvOptions& options) {
  return convolve(ctx, ConvCall::sparse(true, features, filters, neighbors, kernel_index, options));
}

void sparse_conv_transpose_into(const Context& ctx, const TensorView& features,
                                const TensorView& filters, const Neighbors& neighbors,
                                const TensorView& kernel_index, const TensorView& out,
                                const SparseConvOptions& options) {
  convolve(ctx, ConvCall::sparse(true, features, filters, neighbors, kernel_index, options), &out);
}

}  // namespace nearfield
