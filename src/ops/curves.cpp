#include "nearfield/curves.h"

#include <algorithm>
#include <bit>

#include "core/backend.h"
#include "core/checker.h"
#include "ops/clouds.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

/// `most_bits` is what a code may have.
template <class Kernel>
Tensor follow_curve(const Checker& check, const TensorView& coordinates,
                    const CurveOptions& options, int most_bits, Kernel kernel) {
  Dim count{.name = "num_cells"};
  Dim columns{.name = "columns"};
  check.shape("coordinates", coordinates, {count, columns});
  check.index_dtype("coordinates", coordinates.dtype());
  check.index_dtype("index_dtype", options.index_dtype);
  const int64_t num_axes = *columns - (options.batch_size ? 1 : 0);
  if (num_axes != 2 && num_axes != 3) {
    check.fail("coordinates must have 2 or 3 columns, or with a batch_size 3 or 4, got shape ",
               coordinates.shape());
  }
  if (*count > kMaxPoints)
    check.fail("coordinates must have at most ", kMaxPoints, " rows, got ", *count);
  check.at_least("bits", options.bits, 1);
  check.at_least("batch_size", options.batch_size.value_or(1), 1);
  const auto batch_bits =
      static_cast<int>(std::bit_width<uint64_t>(options.batch_size.value_or(1) - 1));
  if (const int64_t most = std::max(most_bits - batch_bits, 0) / num_axes; options.bits > most) {
    check.fail("bits must be at most ", most, " for a code of ", num_axes, " axes and ", batch_bits,
               " bits of batch to fit into ", most_bits, " bits, got ", options.bits);
  }
  return check.run([&] {
    const Context& ctx = check.context();
    Tensor out = ctx.empty({*count}, options.index_dtype);
    if (*count == 0) return out;
    const Tensor packed = prepare(ctx, coordinates, coordinates.dtype());
    (ops_for(ctx).*kernel)(ctx,
                           {.coordinates = packed,
                            .options = options,
                            .num_axes = static_cast<int>(num_axes),
                            .code_bits = static_cast<int>(num_axes * options.bits) + batch_bits},
                           out);
    return out;
  });
}

}  // namespace

Tensor curve_codes(const Context& ctx, const TensorView& coordinates, const CurveOptions& options) {
  return follow_curve(Checker("curve_codes", ctx), coordinates, options,
                      options.index_dtype == int32 ? 31 : 63, &OpTable::curve_codes);
}

Tensor curve_order(const Context& ctx, const TensorView& coordinates, const CurveOptions& options) {
  return follow_curve(Checker("curve_order", ctx), coordinates, options, 63, &OpTable::curve_order);
}

namespace {

void describe_ops() {
  struct Cells : CurveOptions {
    TensorView coordinates;
  };
  const registry::Members<Cells> members{
      NF_ARG(coordinates),
      NF_ARG(curve, .choices = {{"hilbert", Curve::hilbert}, {"morton", Curve::morton}}),
      NF_ARG(bits), NF_ARG(batch_size), NF_ARG(index_dtype)};
  describe<Cells>("curve_codes", members, {"out"}, [](const Context& ctx, const Cells& call) {
    return results(curve_codes(ctx, call.coordinates, call));
  });
  describe<Cells>("curve_order", members, {"out"}, [](const Context& ctx, const Cells& call) {
    return results(curve_order(ctx, call.coordinates, call));
  });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
