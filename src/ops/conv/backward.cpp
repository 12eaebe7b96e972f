// The gradients of all four convolutions, put together from the passes of core/conv_passes.h.

#include <algorithm>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "ops/conv/narrow.h"
#include "ops/conv/packed.h"
#include "ops/conv/tabulated.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

/// One argument's gradient on its way to the caller.
struct Slot {
  const char* name;
  const TensorView* argument;  ///< Null if the call has none.
  const std::variant<bool, TensorView>* wanted;
  std::optional<Tensor> ConvGradients::* field;
  decltype(&filter_gradient_on_table) on_table = nullptr;

  [[nodiscard]] const TensorView* buffer() const { return tensor_in(*wanted); }
  [[nodiscard]] bool is_wanted() const { return buffer() != nullptr || std::get<bool>(*wanted); }
  [[nodiscard]] bool comes_from_pairs() const {
    return field != &ConvGradients::features && field != &ConvGradients::filters;
  }
};

/// Those that are wanted, checked.
std::vector<Slot> wanted_slots(const Checker& check, const ConvCall& call,
                               const TensorView& out_gradient, const WantedConvGradients& wanted) {
  const ContinuousConvOptions& options = call.options;
  std::vector<Slot> slots{
      {"the gradient of features", call.features, &wanted.features, &ConvGradients::features,
       features_gradient_on_table},
      {"the gradient of filters", call.filters, &wanted.filters, &ConvGradients::filters,
       filter_gradient_on_table},
      {"the gradient of points", call.points, &wanted.points, &ConvGradients::points},
      {"the gradient of out_points", call.out_points, &wanted.out_points,
       &ConvGradients::out_points},
      {"the gradient of inp_importance", tensor_in(options.inp_importance), &wanted.inp_importance,
       &ConvGradients::inp_importance},
      {"the gradient of out_importance", tensor_in(options.out_importance), &wanted.out_importance,
       &ConvGradients::out_importance},
      {"the gradient of neighbors_importance", tensor_in(options.neighbors_importance),
       &wanted.neighbors_importance, &ConvGradients::neighbors_importance}};
  std::erase_if(slots, [](const Slot& slot) { return !slot.is_wanted(); });
  OutputChecks buffers = call.output_checks(check, &out_gradient);
  for (const Slot& slot : slots) {
    if (slot.argument == nullptr)
      check.fail(slot.name, " is wanted, but the call has no such argument");
    if (slot.buffer() == nullptr) continue;
    buffers.require(slot.name, *slot.buffer(), slot.argument->shape(), slot.argument->dtype());
  }
  return slots;
}

/// The convolution that carries `out_gradient` back to the inputs.
ConvArgs adjoint(const Context& ctx, PackedConv& packed, const Tensor& out_gradient) {
  ConvArgs args = packed.folded(GroupedBy::input);
  args.features = out_gradient;
  args.filters = swapped_copy(ctx, args.filters);
  return args;
}

void filter_gradient(const Context& ctx, PackedConv& packed, const Tensor& out_gradient,
                     const Tensor& out) {
  const ConvArgs args = packed.folded(GroupedBy::output);
  const Tensor& filters = args.filters;
  // Either side can be summed into the cells, at a cost that grows with its channels.
  if (filters.shape(3) <= 2 * filters.shape(4)) {
    ops_for(ctx).conv.filter_gradient(ctx, args, out_gradient, out);
    return;
  }
  const ConvArgs back = adjoint(ctx, packed, out_gradient);
  const Tensor swapped = ctx.empty(back.filters.shape(), out.dtype());
  ops_for(ctx).conv.filter_gradient(ctx, back, args.features, swapped);
  deliver(ctx, swap_channels(swapped), out);
}

/// Those of positions and importances.
void pair_gradients(const Context& ctx, PackedConv& packed, const Tensor& out_gradient,
                    const ConvGradients& out) {
  const ConvPasses& passes = ops_for(ctx).conv;
  const GroupedBy centres = packed.centres();
  const GroupedBy others = centres == GroupedBy::output ? GroupedBy::input : GroupedBy::output;
  const auto points = [&](GroupedBy list) {
    return list == GroupedBy::output ? out.out_points : out.points;
  };
  const auto importance = [&](GroupedBy list) {
    return list == GroupedBy::output ? out.out_importance : out.inp_importance;
  };
  const bool reaches_others = points(others) || importance(others);
  if (!reaches_others && !points(centres) && !importance(centres) && !out.neighbors_importance)
    return;

  // Transposing comes first, so that its scratch memory is gone before the responses take theirs.
  const std::optional<Tensor> others_order = reaches_others ? packed.order(others) : std::nullopt;
  const ConvArgs args = packed.folded(GroupedBy::output);
  const ChainRuleArgs chain{.pairs = ctx.empty({args.indices.size(), 4}, packed.dtype()),
                            .order = packed.order(centres),
                            .out_points = points(centres),
                            .out_importance = importance(centres),
                            .neighbors_importance = out.neighbors_importance};
  passes.zero(ctx, chain.pairs);
  if (out.neighbors_importance) passes.zero(ctx, *out.neighbors_importance);
  passes.pair_responses(ctx, args, out_gradient, chain.pairs);
  passes.chain_rule(ctx, packed.args(centres), chain);
  if (!reaches_others) return;
  passes.sum_by_point(ctx, chain.pairs, packed.args(others).splits, others_order, points(others),
                      importance(others));
}

/// Whether the back end has taken the gradient of the filters along with that of the features.
bool both_gradients(const Context& ctx, PackedConv& packed, const ConvArgs& back,
                    const Tensor& of_features, const Tensor& of_filters) {
  const auto pass = ops_for(ctx).conv.conv_with_filter_gradient;
  if (pass == nullptr) return false;
  const Tensor swapped = ctx.empty(back.filters.shape(), of_filters.dtype());
  if (!pass(ctx, back, of_features, packed.args(GroupedBy::output).features, swapped)) return false;
  deliver(ctx, swap_channels(swapped), of_filters);
  return true;
}

void compute(const Context& ctx, PackedConv& packed, const Tensor& out_gradient,
             const ConvGradients& out) {
  bool has_both = false;
  if (out.features) {
    const ConvArgs back = adjoint(ctx, packed, out_gradient);
    has_both = out.filters && both_gradients(ctx, packed, back, *out.features, *out.filters);
    if (!has_both) ops_for(ctx).continuous_conv(ctx, back, *out.features);
  }
  if (out.filters && !has_both) filter_gradient(ctx, packed, out_gradient, *out.filters);
  pair_gradients(ctx, packed, out_gradient, out);
}

/// Fills those of the slots that are `left`, by way of the dtype of the sums.
void compute_in_any_dtype(const Context& ctx, PackedConv& packed, const TensorView& out_gradient,
                          const std::vector<Slot>& slots, ConvGradients left) {
  bool has_sums = false;
  std::vector<std::pair<Tensor, Tensor>> conversions;
  for (const Slot& slot : slots) {
    std::optional<Tensor>& sums = left.*slot.field;
    has_sums = has_sums || sums;
    if (!sums || sums->dtype() == packed.dtype()) continue;
    conversions.emplace_back(ctx.empty(sums->shape(), packed.dtype()), *sums);
    sums = conversions.back().first;
  }
  if (has_sums) compute(ctx, packed, prepare(ctx, out_gradient, packed.dtype()), left);
  for (const auto& [source, target] : conversions) deliver(ctx, source, target);
}

ConvGradients backward(const Context& ctx, const ConvCall& call, const TensorView& out_gradient,
                       const WantedConvGradients& wanted) {
  const Checker check(call.name(), ctx);
  const Shape shape = call.check_arguments(check);
  check.device("out_gradient", out_gradient);
  check.floating("out_gradient", out_gradient);
  if (out_gradient.shape() != shape) {
    check.fail("out_gradient must have the result's shape ", shape, ", got ", out_gradient.shape());
  }
  const std::vector<Slot> slots = wanted_slots(check, call, out_gradient, wanted);

  return check.run([&] {
    PackedConv packed(check, call, std::ranges::any_of(slots, &Slot::comes_from_pairs));
    ConvGradients results;
    ConvGradients left;
    for (const Slot& slot : slots) {
      const Tensor result = slot.buffer() != nullptr
                                ? Tensor(*slot.buffer(), nullptr)
                                : ctx.empty(slot.argument->shape(), slot.argument->dtype());
      results.*slot.field = result;
      if (packed.trivial()) {
        ops_for(ctx).conv.zero(ctx, result);
      } else if (slot.on_table == nullptr ||
                 !slot.on_table(ctx, call, packed, out_gradient, result)) {
        left.*slot.field = result;
      }
    }
    if ((left.features || left.filters) &&
        narrow_gradients(ctx, call, packed, out_gradient, left.features, left.filters)) {
      left.features = left.filters = std::nullopt;
    }
    compute_in_any_dtype(ctx, packed, out_gradient, slots, left);
    return results;
  });
}

}  // namespace

ConvGradients continuous_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                       const TensorView& features, const TensorView& filters,
                                       const TensorView& points, const TensorView& out_points,
                                       const Neighbors& neighbors,
                                       const WantedConvGradients& wanted,
                                       const ContinuousConvOptions& options) {
  return backward(
      ctx, ConvCall::continuous(false, features, filters, points, out_points, neighbors, options),
      out_gradient, wanted);
}

ConvGradients continuous_conv_transpose_backward(
    const Context& ctx, const TensorView& out_gradient, const TensorView& features,
    const TensorView& filters, const TensorView& points, const TensorView& out_points,
    const Neighbors& neighbors, const WantedConvGradients& wanted,
    const ContinuousConvOptions& options) {
  return backward(
      ctx, ConvCall::continuous(true, features, filters, points, out_points, neighbors, options),
      out_gradient, wanted);
}

ConvGradients sparse_conv_backward(const Context& ctx, const TensorView& out_gradient,
                                   const TensorView& features, const TensorView& filters,
                                   const Neighbors& neighbors, const TensorView& kernel_index,
                                   const WantedConvGradients& wanted,
                                   const SparseConvOptions& options) {
  return backward(ctx, ConvCall::sparse(false, features, filters, neighbors, kernel_index, options),
                  out_gradient, wanted);
}

ConvGradients sparse_conv_transpose_backward(const Context& ctx, const TensorView& out_gradient,
                                             const TensorView& features, const TensorView& filters,
                                             const Neighbors& neighbors,
                                             const TensorView& kernel_index,
                                             const WantedConvGradients& wanted,
                                             const SparseConvOptions& options) {
  return backward(ctx, ConvCall::sparse(true, features, filters, neighbors, kernel_index, options),
                  out_gradient, wanted);
}

}  // namespace nearfield
