#include <array>

#include "xla/ops.h"

namespace nearfield::xla {
namespace {

bool is_transposed(const Call& call) {
  return call.word("op").find("_transpose") != std::string_view::npos;
}

/// Sets what the options of all four ops have in common. They point to `transposition`.
template <class Options>
void take_shared(const Call& call, Options& options, Transposition& transposition) {
  options.normalize = call.flag("normalize");
  options.inp_importance = call.optional_array("inp_importance");
  options.out_importance = call.optional_array("out_importance");
  options.neighbors_importance = call.optional_array("neighbors_importance");
  options.allow_tf32 = call.flag("allow_tf32");
  options.check = call.flag("check");
  if (!call.has("transposed_order")) return;
  transposition.neighbors.indices = call.array("transposed_indices");
  transposition.neighbors.splits = call.array("transposed_splits");
  transposition.order = call.array("transposed_order");
  options.transposition = &transposition;
}

/// Those that the call has a result for.
WantedConvGradients wanted_gradients(const Call& call) {
  const auto buffer = [&](const std::string& name) -> std::variant<bool, TensorView> {
    if (const auto out = call.optional_result(name + "_gradient")) return *out;
    return false;
  };
  return {.features = buffer("features"),
          .filters = buffer("filters"),
          .points = buffer("points"),
          .out_points = buffer("out_points"),
          .inp_importance = buffer("inp_importance"),
          .out_importance = buffer("out_importance"),
          .neighbors_importance = buffer("neighbors_importance")};
}

std::variant<std::array<double, 3>, TensorView> offset_of(const Call& call) {
  if (const auto values = call.optional_array("offset_tensor")) return *values;
  if (!call.has("offset")) return {};
  const std::vector<double> shifts = call.read<double>(call.numbers("offset"));
  return std::array{shifts.at(0), shifts.at(1), shifts.at(2)};
}

}  // namespace

void run_continuous_conv(const Call& call) {
  ContinuousConvOptions options{
      .extent = call.number_or_array("extent"),
      .coordinate_mapping = call.choose<CoordinateMapping>("coordinate_mapping", kMappingNames),
      .interpolation = call.choose<Interpolation>("interpolation", kInterpolationNames),
      .align_corners = call.flag("align_corners"),
      .offset = offset_of(call),
      .window = call.choose<Window>("window", kWindowNames)};
  Transposition transposition;
  take_shared(call, options, transposition);
  const Tensor features = call.array("features");
  const Tensor filters = call.array("filters");
  const Tensor points = call.array("points");
  const Tensor out_points = call.array("out_points");
  if (call.has("out_gradient")) {
    (is_transposed(call) ? continuous_conv_transpose_backward : continuous_conv_backward)(
        call.context(), call.array("out_gradient"), features, filters, points, out_points,
        call.neighbors(), wanted_gradients(call), options);
  } else {
    (is_transposed(call) ? continuous_conv_transpose_into : continuous_conv_into)(
        call.context(), features, filters, points, out_points, call.neighbors(), call.result("out"),
        options);
  }
}

void run_sparse_conv(const Call& call) {
  SparseConvOptions options;
  Transposition transposition;
  take_shared(call, options, transposition);
  const Tensor features = call.array("features");
  const Tensor filters = call.array("filters");
  const Tensor kernel_index = call.array("kernel_index");
  if (call.has("out_gradient")) {
    (is_transposed(call) ? sparse_conv_transpose_backward : sparse_conv_backward)(
        call.context(), call.array("out_gradient"), features, filters, call.neighbors(),
        kernel_index, wanted_gradients(call), options);
  } else {
    (is_transposed(call) ? sparse_conv_transpose_into : sparse_conv_into)(
        call.context(), features, filters, call.neighbors(), kernel_index, call.result("out"),
        options);
  }
}

}  // namespace nearfield::xla
