// The four convolutions and their backward passes, for the bindings.

#include "nearfield/conv.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

using registry::join;
using registry::Members;

template <class Options>
struct ConvCall : Options {
  TensorView features, filters, points, out_points, kernel_index, out_gradient;
  Neighbors neighbors;
  std::vector<bool> wanted;
  std::optional<Tensor> transposed_indices, transposed_splits, transposed_order;
};

using Continuous = ConvCall<ContinuousConvOptions>;
using Sparse = ConvCall<SparseConvOptions>;

Members<Continuous> own_members(const Continuous* /*tag*/) {
  return {NF_ARG(features),
          NF_ARG(filters),
          NF_ARG(points),
          NF_ARG(out_points),
          NF_ARG(neighbors),
          NF_ARG(extent),
          NF_ARG(coordinate_mapping,
                 .choices = {{"ball_to_cube_volume_preserving",
                              CoordinateMapping::ball_to_cube_volume_preserving},
                             {"ball_to_cube_radial", CoordinateMapping::ball_to_cube_radial},
                             {"identity", CoordinateMapping::identity}}),
          NF_ARG(interpolation, .choices = {{"linear", Interpolation::linear},
                                            {"linear_border", Interpolation::linear_border},
                                            {"nearest_neighbor", Interpolation::nearest_neighbor}}),
          NF_ARG(align_corners),
          NF_ARG(offset, .kind = Kind::vector, .presence = Presence::optional),
          NF_ARG(window, .choices = {{nullptr, Window::none}, {"poly6", Window::poly6}})};
}

Members<Sparse> own_members(const Sparse* /*tag*/) {
  return {NF_ARG(features), NF_ARG(filters), NF_ARG(neighbors), NF_ARG(kernel_index)};
}

Members<Continuous> added_members(const Continuous* /*tag*/) { return {}; }

Members<Sparse> added_members(const Sparse* /*tag*/) {
  return {NF_ARG(may_wait, .presence = Presence::added)};
}

/// A compiled backward pass may be given the transposed list. A forward pass rarely needs it.
template <class Call>
Members<Call> members(bool backward) {
  const Presence transposed = backward ? Presence::optional : Presence::direct;
  const Members<Call> of_backward{NF_ARG(out_gradient, .kind = Kind::weights), NF_ARG(wanted)};
  return join<Call>(
      {own_members(static_cast<const Call*>(nullptr)),
       {NF_ARG(normalize), NF_ARG(inp_importance, .kind = Kind::weights),
        NF_ARG(out_importance, .kind = Kind::weights),
        NF_ARG(neighbors_importance, .kind = Kind::weights), NF_ARG(allow_tf32), NF_ARG(check)},
       backward ? of_backward : Members<Call>{},
       {NF_ARG(transposed_indices, .presence = transposed),
        NF_ARG(transposed_splits, .presence = transposed),
        NF_ARG(transposed_order, .presence = transposed),
        NF_ARG(geometry_cache, .presence = Presence::direct)},
       added_members(static_cast<const Call*>(nullptr))});
}

/// Calls `op(features, filters, ...)` with the arrays in the order of conv.h.
template <class Call, class Op>
auto with_inputs(Call& call, Op op) {
  Transposition transposition;
  if (call.transposed_indices && call.transposed_splits && call.transposed_order) {
    transposition.neighbors.indices = *call.transposed_indices;
    transposition.neighbors.splits = *call.transposed_splits;
    transposition.order = *call.transposed_order;
    call.transposition = &transposition;
  }
  const auto done = [&](auto result) {
    call.transposition = nullptr;
    return result;
  };
  if constexpr (std::same_as<Call, Sparse>) {
    return done(op(call.features, call.filters, call.neighbors, call.kernel_index));
  } else {
    return done(op(call.features, call.filters, call.points, call.out_points, call.neighbors));
  }
}

/// An argument that has a gradient.
struct Gradient {
  const char* name;
  std::variant<bool, TensorView> WantedConvGradients::* wanted;
  std::optional<Tensor> ConvGradients::* found;
};

#define NF_GRADIENT(name) \
  Gradient { #name "_gradient?", &WantedConvGradients::name, &ConvGradients::name }

template <class Call, class Forward, class Backward>
void describe_both(const char* name, Forward forward, const char* backward_name,
                   Backward backward) {
  describe<Call>(name, members<Call>(false), {"out"}, [forward](const Context& ctx, Call& call) {
    return results(
        with_inputs(call, [&](const auto&... inputs) { return forward(ctx, inputs..., call); }));
  });

  std::vector gradients{NF_GRADIENT(features), NF_GRADIENT(filters), NF_GRADIENT(inp_importance),
                        NF_GRADIENT(out_importance), NF_GRADIENT(neighbors_importance)};
  if (std::same_as<Call, Continuous>) {
    gradients.insert(gradients.begin() + 2, {NF_GRADIENT(points), NF_GRADIENT(out_points)});
  }
  std::vector<std::string> names;
  names.reserve(gradients.size());
  for (const Gradient& gradient : gradients) names.emplace_back(gradient.name);
  describe<Call>({backward_name, name}, members<Call>(true), names,
                 [=](const Context& ctx, Call& call) {
                   WantedConvGradients wanted;
                   for (size_t at = 0; at < gradients.size(); ++at) {
                     wanted.*gradients[at].wanted = static_cast<bool>(call.wanted.at(at));
                   }
                   ConvGradients found = with_inputs(call, [&](const auto&... inputs) {
                     return backward(ctx, call.out_gradient, inputs..., wanted, call);
                   });
                   registry::Results all;
                   for (const Gradient& gradient : gradients)
                     all.emplace_back(std::move(found.*gradient.found));
                   return all;
                 });
}

#define NF_DESCRIBE_BOTH(Call, op) describe_both<Call>(#op, op, #op "_backward", op##_backward)

void describe_ops() {
  NF_DESCRIBE_BOTH(Continuous, continuous_conv);
  NF_DESCRIBE_BOTH(Continuous, continuous_conv_transpose);
  NF_DESCRIBE_BOTH(Sparse, sparse_conv);
  NF_DESCRIBE_BOTH(Sparse, sparse_conv_transpose);
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
