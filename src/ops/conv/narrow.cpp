#include "ops/conv/narrow.h"

#include <cstdint>

#include "core/backend.h"

namespace nearfield {
namespace {

/// Whether the rows are read and written 16 bytes at a time. With fewer channels nothing is gained.
bool is_narrow(const TensorView& rows, DType dtype) {
  const bool aligned = !rows.is_contiguous() || reinterpret_cast<uintptr_t>(rows.data()) % 16 == 0;
  return rows.dtype() == dtype && rows.shape(-1) % 8 == 0 && rows.shape(-1) >= 16 && aligned;
}

bool may_stay_narrow(const Context& ctx, const ConvCall& call) {
  const DType dtype = call.filters->dtype();
  return ops_for(ctx).conv.narrow_conv != nullptr && (dtype == float16 || dtype == bfloat16) &&
         is_narrow(*call.features, dtype);
}

}  // namespace

bool convolve_narrow(const Context& ctx, const ConvCall& call, PackedConv& packed,
                     const Tensor& out) {
  const DType dtype = call.features->dtype();
  if (!may_stay_narrow(ctx, call) || !is_narrow(out, dtype)) return false;
  ConvArgs args =
      call.transposed ? packed.folded_pairs(GroupedBy::output) : packed.pairs(GroupedBy::output);
  args.features = prepare(ctx, *call.features, dtype);
  ops_for(ctx).conv.narrow_conv(ctx, args, {.out = out});
  return true;
}

bool narrow_gradients(const Context& ctx, const ConvCall& call, PackedConv& packed,
                      const TensorView& out_gradient, const std::optional<Tensor>& of_features,
                      const std::optional<Tensor>& of_filters) {
  const DType dtype = call.features->dtype();
  if (!may_stay_narrow(ctx, call) || !is_narrow(out_gradient, dtype) ||
      (of_features && !is_narrow(*of_features, dtype))) {
    return false;
  }
  // The convolution that carries the gradient back gathers the very cells that the filters' needs.
  const bool goes_back = of_features.has_value();
  ConvArgs args = packed.folded_pairs(goes_back ? GroupedBy::input : GroupedBy::output);
  args.features = prepare(ctx, goes_back ? out_gradient : *call.features, dtype);
  if (goes_back) args.filters = swapped_copy(ctx, args.filters);
  NarrowConvResults results{.out = of_features};
  if (of_filters) {
    results.out_gradient = prepare(ctx, goes_back ? *call.features : out_gradient, dtype);
    results.filter_gradient = ctx.empty(args.filters.shape(), float32);
  }
  ops_for(ctx).conv.narrow_conv(ctx, args, results);
  if (of_filters && results.filter_gradient) {
    const TensorView& sums = *results.filter_gradient;
    deliver(ctx, goes_back ? swap_channels(sums) : sums, *of_filters);
  }
  return true;
}

}  // namespace nearfield
