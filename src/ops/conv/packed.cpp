#include "ops/conv/packed.h"

#include <algorithm>
#include <utility>

#include "core/backend.h"
#include "nearfield/copy.h"
#include "nearfield/indexing.h"
#include "ops/conv/transpose.h"
#include "ops/prepare.h"
#include "ops/value_checks.h"

namespace nearfield {
namespace {

/// Row-major filters as [Sz, Sy, Sx, Cin, Cout], however many axes number their cells.
Tensor with_three_axes(const Tensor& filters) {
  Shape shape{1, 1, 1, 1, 1};
  for (int axis = 0; axis < filters.ndim(); ++axis) {
    shape[std::max(axis + 5 - filters.ndim(), 0)] *= filters.shape(axis);
  }
  return {TensorView(filters.data(), shape, {}, filters.dtype(), filters.device()),
          filters.owner()};
}

}  // namespace

PackedConv::PackedConv(const Checker& check, const ConvCall& call, bool keeps_order)
    : check_(&check), unnormalized_(call.options), keeps_order_(keeps_order) {
  const Context& ctx = check.context();
  const DType sums = compute_dtype(call.features->dtype());
  unnormalized_.normalize = false;
  ConvArgs& args = by_output_;
  args.transposed = call.transposed;
  args.features = Tensor(*call.features, nullptr);
  args.filters = with_three_axes(prepare(ctx, *call.filters, sums));
  args.indices = prepare(ctx, call.neighbors->indices, call.neighbors->indices.dtype());
  args.splits = prepare(ctx, call.neighbors->splits, int64);
  args.num_clouds = call.features->ndim() == 3 ? call.features->shape(0) : 1;
  args.num_points = args.num_clouds * call.features->shape(-2);
  if (call.kernel_index != nullptr) {
    pack_kernel_index(call);
  } else {
    const DType point_dtype = sums == float64 ? float64 : compute_dtype(call.points->dtype());
    args.points = prepare(ctx, *call.points, point_dtype);
    args.out_points = prepare(ctx, *call.out_points, point_dtype);
  }
  pack_options(call);
}

void PackedConv::pack_options(const ConvCall& call) {
  const Context& ctx = check_->context();
  const ContinuousConvOptions& options = call.options;
  ConvArgs& args = by_output_;
  ValueChecks values(*check_);
  args.options = &options;
  args.inp_importance = prepare(ctx, options.inp_importance, dtype());
  args.out_importance = prepare(ctx, options.out_importance, dtype());
  args.neighbors_importance = prepare(ctx, options.neighbors_importance, dtype());
  if (const auto* offset = std::get_if<TensorView>(&options.offset)) {
    args.offset = prepare(ctx, *offset, args.points.dtype());
    // An offset that is ignored is not worth a wait.
    if (options.check && !options.align_corners)
      values.require("offset", *args.offset, Rule::finite);
  } else {
    args.host_offset = std::get<0>(options.offset);
  }
  if (const auto* extents = std::get_if<TensorView>(&options.extent)) {
    args.extents = prepare(ctx, *extents, args.points.dtype());
    if (options.check) values.require("extent", *args.extents, Rule::positive);
  } else {
    args.extent = std::get<double>(options.extent);
  }
  values.finish();
}

void PackedConv::pack_kernel_index(const ConvCall& call) {
  const Context& ctx = check_->context();
  const TensorView& given = *call.kernel_index;
  if (given.size() == 0) return;
  Tensor cells;
  if (given.dtype() == int32 || given.dtype() == int64) {
    cells = prepare(ctx, given, given.dtype());
  } else {
    cells = ctx.empty(given.shape(), given.dtype().itemsize < 4 ? int32 : int64);
    ops_for(ctx).cast(ctx, given, cells);
  }
  by_output_.kernel_index = cells;
  if (!call.options.check) return;
  const int64_t slot = ops_for(ctx).conv.find_bad_cell(ctx, by_output_);
  if (slot == cells.size()) return;
  const Tensor bad = copy_to_cpu(ctx, prepare(ctx, index_view(cells, {slot}), int64));
  check_->fail<IndexError>("kernel_index must name one of the ", by_output_.num_cells(),
                           " cells of filters, got ", *bad.data<int64_t>(), " at position ", slot);
}

bool PackedConv::trivial() const {
  return by_output_.features.size() == 0 || by_output_.filters.size() == 0 ||
         by_output_.indices.size() == 0 || by_output_.splits.size() == 1;
}

ConvArgs PackedConv::group_by_input() {
  const Context& ctx = check_->context();
  ConvArgs args = by_output_;
  // Going through the sort costs the importances less than being looked up at random after it.
  std::optional<Tensor> cargo;
  TransposedList list;
  if (const Transposition* given = args.options->transposition) {
    list = {.indices = prepare(ctx, given->neighbors.indices, given->neighbors.indices.dtype()),
            .splits = prepare(ctx, given->neighbors.splits, int64),
            .order = prepare(ctx, given->order, given->order.dtype())};
  } else {
    if (!keeps_order_ && !args.kernel_index && dtype() == float32)
      cargo = args.neighbors_importance;
    list = transpose_list(*check_, args.indices, args.splits, args.num_points, args.num_clouds,
                          int32, cargo);
  }
  if (keeps_order_) order_ = list.order;
  args.num_points = args.splits.size() - 1;
  args.indices = list.indices;
  args.splits = list.splits;
  args.transposed = !args.transposed;
  std::swap(args.points, args.out_points);
  std::swap(args.inp_importance, args.out_importance);
  for (std::optional<Tensor>* per_pair : {&args.neighbors_importance, &args.kernel_index}) {
    if (*per_pair)
      *per_pair = cargo ? list.order : index_get(ctx, **per_pair, {list.order}, {.check = false});
  }
  return args;
}

const ConvArgs& PackedConv::args(GroupedBy list) {
  if (by_output_.features.dtype() != dtype() || !by_output_.features.is_contiguous()) {
    by_output_.features = prepare(check_->context(), by_output_.features, dtype());
    if (by_input_) by_input_->features = by_output_.features;
  }
  return pairs(list);
}

const ConvArgs& PackedConv::pairs(GroupedBy list) {
  if (list == GroupedBy::output) return by_output_;
  if (!by_input_) by_input_ = group_by_input();
  return *by_input_;
}

ConvArgs PackedConv::folded(GroupedBy list) {
  args(list);
  return folded_pairs(list);
}

ConvArgs PackedConv::folded_pairs(GroupedBy list) {
  ConvArgs result = pairs(list);
  if (!result.options->normalize) return result;
  if (!normalized_importance_) {
    const Context& ctx = check_->context();
    const ConvArgs& centred = pairs(centres());
    normalized_importance_ = ctx.empty({centred.splits.size() - 1}, dtype());
    ops_for(ctx).conv.normalized_importance(ctx, centred, *normalized_importance_);
  }
  (list == centres() ? result.out_importance : result.inp_importance) = normalized_importance_;
  result.options = &unnormalized_;
  return result;
}

std::optional<Tensor> PackedConv::order(GroupedBy list) {
  if (list == GroupedBy::output) return {};
  args(list);
  return order_;
}

TensorView swap_channels(const TensorView& tensor) {
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  std::iter_swap(shape.end() - 1, shape.end() - 2);
  std::iter_swap(strides.end() - 1, strides.end() - 2);
  return {tensor.data(), shape, strides, tensor.dtype(), tensor.device()};
}

Tensor swapped_copy(const Context& ctx, const TensorView& tensor) {
  const TensorView swapped = swap_channels(tensor);
  Tensor result = ctx.empty(swapped.shape(), swapped.dtype());
  deliver(ctx, swapped, result);
  return result;
}

void deliver(const Context& ctx, const TensorView& source, const TensorView& target) {
  const bool direct = source.dtype() == float32 || target.dtype().itemsize > 2;
  ops_for(ctx).convert(ctx, direct ? Tensor(source, nullptr) : prepare(ctx, source, float32),
                       target);
}

}  // namespace nearfield
