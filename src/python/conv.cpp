#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <array>
#include <tuple>
#include <utility>
#include <variant>

#include "core/shared_taps.h"
#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

/// Indices, splits, index bound and number of clouds.
using NeighborFields = std::tuple<Tensor, Tensor, int64_t, std::optional<int64_t>>;

/// Indices, splits and order.
using TranspositionFields = std::tuple<Tensor, Tensor, Tensor>;

/// Those of the inputs, the outputs and the pairs.
using Importances = std::array<std::optional<Tensor>, 3>;

/// The result's gradient, and whether each member of ConvGradients is wanted.
using Backward = std::tuple<Tensor, std::array<bool, 7>>;

Neighbors list_of(NeighborFields fields) {
  Neighbors list;
  std::tie(list.indices, list.splits, list.index_bound, list.num_clouds) = std::move(fields);
  return list;
}

/// Sets what the options of all four ops have in common. They point into `transposition`.
template <class Options>
void set_shared_options(Options& options, const Importances& importances,
                        const std::optional<TranspositionFields>& fields,
                        Transposition& transposition) {
  options.inp_importance = importances[0];
  options.out_importance = importances[1];
  options.neighbors_importance = importances[2];
  if (!fields) return;
  std::tie(transposition.neighbors.indices, transposition.neighbors.splits, transposition.order) =
      *fields;
  options.transposition = &transposition;
}

/// Calls `run(out_gradient, wanted)`.
template <class Run>
nb::object gradients_of(const Backward& backward, Run run) {
  const auto& flags = std::get<1>(backward);
  const WantedConvGradients wanted{flags[0], flags[1], flags[2], flags[3],
                                   flags[4], flags[5], flags[6]};
  const ConvGradients found = without_gil([&] { return run(std::get<0>(backward), wanted); });
  return nb::make_tuple(to_python(found.features), to_python(found.filters),
                        to_python(found.points), to_python(found.out_points),
                        to_python(found.inp_importance), to_python(found.out_importance),
                        to_python(found.neighbors_importance));
}

nb::object python_continuous_conv(
    const Context& ctx, bool transposed, const std::optional<Backward>& backward,
    const Tensor& features, const Tensor& filters, NeighborFields fields,
    const std::optional<TranspositionFields>& reused, detail::SharedTaps* taps,
    const Importances& importances, bool normalize, bool allow_tf32, bool check,
    const Tensor& points, const Tensor& out_points, const std::variant<double, Tensor>& extent,
    nb::handle mapping, nb::handle interpolation, bool align_corners,
    const std::variant<Tensor, std::array<double, 3>>& offset, nb::handle window) {
  const char* op = transposed ? "continuous_conv_transpose" : "continuous_conv";
  ContinuousConvOptions options{.coordinate_mapping = choose<CoordinateMapping>(
                                    op, "coordinate_mapping", mapping, kMappingNames),
                                .interpolation = choose<Interpolation>(
                                    op, "interpolation", interpolation, kInterpolationNames),
                                .align_corners = align_corners,
                                .normalize = normalize,
                                .window = choose<Window>(op, "window", window, kWindowNames),
                                .allow_tf32 = allow_tf32,
                                .check = check};
  std::visit([&](const auto& value) { options.extent = value; }, extent);
  std::visit([&](const auto& value) { options.offset = value; }, offset);
  Transposition transposition;
  set_shared_options(options, importances, reused, transposition);
  options.shared_taps = taps;
  const Neighbors list = list_of(std::move(fields));
  if (backward) {
    const auto run = transposed ? continuous_conv_transpose_backward : continuous_conv_backward;
    return gradients_of(*backward, [&](const Tensor& gradient, const WantedConvGradients& wanted) {
      return run(ctx, gradient, features, filters, points, out_points, list, wanted, options);
    });
  }
  const auto run = transposed ? continuous_conv_transpose : continuous_conv;
  return to_python(
      without_gil([&] { return run(ctx, features, filters, points, out_points, list, options); }));
}

nb::object python_sparse_conv(const Context& ctx, bool transposed,
                              const std::optional<Backward>& backward, const Tensor& features,
                              const Tensor& filters, NeighborFields fields,
                              const std::optional<TranspositionFields>& reused,
                              detail::SharedTaps* taps, const Importances& importances,
                              bool normalize, bool allow_tf32, bool check,
                              const Tensor& kernel_index) {
  SparseConvOptions options{.normalize = normalize, .allow_tf32 = allow_tf32, .check = check};
  Transposition transposition;
  set_shared_options(options, importances, reused, transposition);
  options.shared_taps = taps;
  const Neighbors list = list_of(std::move(fields));
  if (backward) {
    const auto run = transposed ? sparse_conv_transpose_backward : sparse_conv_backward;
    return gradients_of(*backward, [&](const Tensor& gradient, const WantedConvGradients& wanted) {
      return run(ctx, gradient, features, filters, list, kernel_index, wanted, options);
    });
  }
  const auto run = transposed ? sparse_conv_transpose : sparse_conv;
  return to_python(
      without_gil([&] { return run(ctx, features, filters, list, kernel_index, options); }));
}

nb::tuple python_transpose(const Context& ctx, NeighborFields fields,
                           std::optional<int64_t> num_points) {
  const Neighbors list = list_of(std::move(fields));
  const auto [found, order] =
      without_gil([&] { return transpose(ctx, list, {.num_points = num_points}); });
  return nb::make_tuple(to_python(found.indices), to_python(found.splits), to_python(found.counts),
                        to_python(found.overflow), found.index_bound, to_python(order));
}

}  // namespace

void bind_conv(nb::module_& module) {
  nb::class_<detail::SharedTaps>(module, "SharedTaps").def(nb::init<>());
  module.def("continuous_conv", python_continuous_conv, "ctx"_a, "transposed"_a,
             "backward"_a.none(), "features"_a, "filters"_a, "neighbors"_a,
             "transposition"_a.none(), "taps"_a.none(), "importances"_a, "normalize"_a,
             "allow_tf32"_a, "check"_a, "points"_a, "out_points"_a, "extent"_a,
             "coordinate_mapping"_a.none(), "interpolation"_a.none(), "align_corners"_a, "offset"_a,
             "window"_a.none());
  module.def("sparse_conv", python_sparse_conv, "ctx"_a, "transposed"_a, "backward"_a.none(),
             "features"_a, "filters"_a, "neighbors"_a, "transposition"_a.none(), "taps"_a.none(),
             "importances"_a, "normalize"_a, "allow_tf32"_a, "check"_a, "kernel_index"_a);
  module.def("transpose", python_transpose, "ctx"_a, "neighbors"_a, "num_points"_a.none());
}

}  // namespace nearfield::python
