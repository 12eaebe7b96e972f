#include "ops/conv/tabulated.h"

#include <algorithm>
#include <optional>

#include "core/backend.h"
#include "core/shared_taps.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

/// A table has an entry for each row and cell. With this many for each pair and row at most, every
/// 3x3x3 kernel has one, and memory still follows the list.
constexpr int64_t kMostEntriesPerPair = 32;

struct ListTable {
  CellTable table;
  std::optional<PairLists> lists{};
};

bool may_use_tables(const Context& ctx, const ConvCall& call) {
  const ContinuousConvOptions& options = call.options;
  if (call.kernel_index == nullptr || ops_for(ctx).voxel_conv.tabulate_list == nullptr ||
      options.normalize || options.inp_importance || options.out_importance ||
      options.neighbors_importance ||
      std::max(call.filters->shape(-1), call.filters->shape(-2)) > kMostChannels) {
    return false;
  }
  return ctx.device() == Device::cpu() || options.check ||
         (call.may_wait && backend_for(ctx.device()).capture_id(ctx) == 0);
}

std::optional<ListTable> tabulate(const Context& ctx, const ConvArgs& args, bool with_lists) {
  const int64_t rows = args.splits.size() - 1;
  const int64_t cells = args.num_cells();
  const int64_t pairs = args.indices.size();
  if (cells > kMostCells || std::max(rows, args.num_points) > kMostMapRows ||
      rows * cells > kMostEntriesPerPair * (pairs + rows)) {
    return {};
  }
  CellList list{.indices = args.indices,
                .splits = args.splits,
                .kernel_index = args.kernel_index.value_or(Tensor()),
                .rows_per_cloud = rows / args.num_clouds,
                .points_per_cloud = args.num_points / args.num_clouds,
                .kernel = {}};
  for (int axis = 0; axis < 3; ++axis) {
    list.kernel.axes[1 + axis].size = static_cast<int32_t>(args.filters.shape(axis));
  }
  ListTable made{.table = empty_table(ctx, rows, cells)};
  if (with_lists) {
    // Rows of an unchecked list may overlap, and so have more pairs than the list.
    made.lists = {.pairs = ctx.empty({rows * cells, 2}, int32),
                  .splits = ctx.empty({cells + 1}, int64)};
  }
  if (!ops_for(ctx).voxel_conv.tabulate_list(ctx, list, made.table,
                                             made.lists ? &*made.lists : nullptr)) {
    return {};
  }
  if (made.lists) made.table = {};  // which the gradient of the filters does not read
  return made;
}

std::optional<ListTable> table_of(const Context& ctx, const ConvCall& call, PackedConv& packed,
                                  GroupedBy list, bool with_lists) {
  if (!may_use_tables(ctx, call)) return {};
  const auto make = [&] { return tabulate(ctx, packed.pairs(list), with_lists); };
  GeometryCache* cache = call.options.geometry_cache;
  if (cache == nullptr) return make();
  // The keys of a continuous convolution start with 0 or 1.
  const std::array<double, 11> key{
      -1, static_cast<double>(list), with_lists ? 1.0 : 0.0,
      static_cast<double>(packed.pairs(GroupedBy::output).num_cells())};
  return detail::SharedTaps::find_or_make<std::optional<ListTable>>(*cache, key, make);
}

/// The factors' dtype, so that 16-bit ones are not widened, or else that of the sums.
DType factors_dtype(const ConvCall& call, const TensorView* out_gradient = nullptr) {
  const DType dtype = call.features->dtype();
  const bool alike =
      call.filters->dtype() == dtype && (out_gradient == nullptr || out_gradient->dtype() == dtype);
  return alike ? dtype : compute_dtype(dtype);
}

/// Those of all clouds, as a matrix.
Tensor rows_of(const Context& ctx, const TensorView& array, DType dtype) {
  return reshaped(ctx, prepare(ctx, array, dtype),
                  {array.size() / array.shape(-1), array.shape(-1)});
}

/// As [cells, Cin, Cout].
Tensor matrices_of(const Context& ctx, const TensorView& filters, DType dtype) {
  const int64_t cells = filters.size() / (filters.shape(-2) * filters.shape(-1));
  return reshaped(ctx, prepare(ctx, filters, dtype), {cells, filters.shape(-2), filters.shape(-1)});
}

void convolve(const Context& ctx, const ConvCall& call, const CellTable& table,
              const TensorView& features, const TensorView& filters, const TensorView& out) {
  compute_as(ctx, filters.dtype(), rows_of(ctx, out, out.dtype()), [&](const Tensor& sums) {
    ops_for(ctx).voxel_conv.convolve(ctx,
                                     {.features = rows_of(ctx, features, filters.dtype()),
                                      .filters = filters,
                                      .table = &table,
                                      .allow_tf32 = call.options.allow_tf32},
                                     sums);
  });
}

}  // namespace

bool convolve_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                       const TensorView& out) {
  const auto found = table_of(ctx, call, packed, GroupedBy::output, false);
  if (!found) return false;
  convolve(ctx, call, found->table, *call.features,
           matrices_of(ctx, *call.filters, factors_dtype(call)), out);
  return true;
}

bool features_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                                const TensorView& out_gradient, const TensorView& out) {
  const auto found = table_of(ctx, call, packed, GroupedBy::input, false);
  if (!found) return false;
  const Tensor filters = matrices_of(ctx, *call.filters, factors_dtype(call, &out_gradient));
  convolve(ctx, call, found->table, out_gradient, swap_channels(filters), out);
  return true;
}

bool filter_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                              const TensorView& out_gradient, const TensorView& out) {
  const auto found = table_of(ctx, call, packed, GroupedBy::output, true);
  if (!found || !found->lists) return false;
  const DType dtype = factors_dtype(call, &out_gradient);
  const VoxelFilterGradientArgs args{.features = rows_of(ctx, *call.features, dtype),
                                     .out_gradient = rows_of(ctx, out_gradient, dtype),
                                     .lists = &*found->lists,
                                     .allow_tf32 = call.options.allow_tf32};
  compute_as(ctx, dtype, matrices_of(ctx, out, out.dtype()),
             [&](const Tensor& sums) { ops_for(ctx).voxel_conv.filter_gradient(ctx, args, sums); });
  return true;
}

}  // namespace nearfield
