#include "ops/conv/tabulated.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "algorithms/index_array.h"
#include "core/backend.h"
#include "core/shared_taps.h"
#include "ops/prepare.h"

namespace nearfield {
namespace {

/// A table has an entry for each row and cell. With this many for each pair and row at most, every
/// 3x3x3 kernel has one, and memory still follows the list.
constexpr int64_t kMostEntriesPerPair = 32;
/// A sparser list is taken in pieces of so many entries, whose tables are not kept.
constexpr int64_t kEntriesPerPiece = 1 << 22;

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

/// Some of a tensor's rows, which follow each other in memory.
Tensor piece_of(const Tensor& whole, Range rows) {
  Shape shape = whole.shape();
  const int64_t row_bytes = whole.nbytes() / shape.front();
  shape.front() = rows.size();
  return {{whole.data<std::byte>() + (rows.begin * row_bytes),
           std::move(shape),
           {},
           whole.dtype(),
           whole.device()},
          whole.owner()};
}

std::optional<ListTable> tabulate(const Context& ctx, const ConvArgs& args, Range piece,
                                  bool with_lists) {
  const int64_t rows = piece.size();
  const int64_t cells = args.num_cells();
  CellList list{.indices = args.indices,
                .splits = piece_of(args.splits, {.begin = piece.begin, .end = piece.end + 1}),
                .kernel_index = args.kernel_index.value_or(Tensor()),
                .rows_per_cloud = (args.splits.size() - 1) / args.num_clouds,
                .points_per_cloud = args.num_points / args.num_clouds,
                .kernel = {},
                .first_row = piece.begin};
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

/// The rows of a list that one table takes. Zero if none does.
int64_t rows_per_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                       GroupedBy list) {
  if (!may_use_tables(ctx, call)) return 0;
  const ConvArgs& args = packed.pairs(list);
  const int64_t rows = args.splits.size() - 1;
  const int64_t cells = args.num_cells();
  if (cells > kMostCells || std::max(rows, args.num_points) > kMostMapRows) return 0;
  if (rows * cells <= kMostEntriesPerPair * (args.indices.size() + rows)) return rows;
  return std::min(kEntriesPerPiece / cells, rows);
}

/// Calls `use(rows, table)` for the pieces of a list. Returns false as soon as one has no table.
template <class Use>
bool for_each_table(const Context& ctx, const ConvCall& call, PackedConv& packed, GroupedBy list,
                    bool with_lists, Use use) {
  const int64_t step = rows_per_table(ctx, call, packed, list);
  if (step == 0) return false;
  const ConvArgs& args = packed.pairs(list);
  const int64_t rows = args.splits.size() - 1;
  GeometryCache* cache = step == rows ? call.options.geometry_cache : nullptr;
  // The keys of a continuous convolution start with 0 or 1.
  const std::array<double, 11> key{-1, static_cast<double>(list), with_lists ? 1.0 : 0.0,
                                   static_cast<double>(args.num_cells())};
  for (int64_t first = 0; first < rows; first += step) {
    const Range piece{.begin = first, .end = std::min(first + step, rows)};
    const auto make = [&] { return tabulate(ctx, args, piece, with_lists); };
    const auto found =
        cache == nullptr
            ? make()
            : detail::SharedTaps::find_or_make<std::optional<ListTable>>(*cache, key, make);
    if (!found) return false;
    use(piece, *found);
  }
  return true;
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

/// By the list grouped by input, it is the transposed filters that apply.
bool convolve(const Context& ctx, const ConvCall& call, PackedConv& packed, GroupedBy list,
              const TensorView& features, DType dtype, const TensorView& out) {
  if (rows_per_table(ctx, call, packed, list) == 0) return false;
  const Tensor filters = matrices_of(ctx, *call.filters, dtype);
  const VoxelConvArgs without_table{
      .features = rows_of(ctx, features, dtype),
      .filters = list == GroupedBy::input ? swap_channels(filters) : TensorView(filters),
      .allow_tf32 = call.options.allow_tf32};
  return for_each_table(ctx, call, packed, list, false, [&](Range rows, const ListTable& found) {
    VoxelConvArgs args = without_table;
    args.table = &found.table;
    compute_as(ctx, dtype, piece_of(rows_of(ctx, out, out.dtype()), rows),
               [&](const Tensor& sums) { ops_for(ctx).voxel_conv.convolve(ctx, args, sums); });
  });
}

/// Adds the second of two rows to the first.
void add_up(const Context& ctx, const Tensor& both) {
  const RaggedArgs rows{.splits = ctx.empty({2}, int64), .num_slots = 2};
  const Tensor sum = ctx.empty({1, both.shape(1)}, both.dtype());
  ops_for(ctx).even_splits(ctx, 2, rows.splits);
  ops_for(ctx).reduce_rows(ctx, rows, both, Reduction::sum, sum, {});
  ops_for(ctx).convert(ctx, sum, piece_of(both, {.end = 1}));
}

}  // namespace

bool convolve_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                       const TensorView& out) {
  return convolve(ctx, call, packed, GroupedBy::output, *call.features, factors_dtype(call), out);
}

bool features_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                                const TensorView& out_gradient, const TensorView& out) {
  return convolve(ctx, call, packed, GroupedBy::input, out_gradient,
                  factors_dtype(call, &out_gradient), out);
}

bool filter_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                              const TensorView& out_gradient, const TensorView& out) {
  const int64_t step = rows_per_table(ctx, call, packed, GroupedBy::output);
  if (step == 0) return false;
  // The pieces' gradients are added in the dtype of the sums.
  const bool is_whole = step == out_gradient.size() / out_gradient.shape(-1);
  const DType given = factors_dtype(call, &out_gradient);
  const DType dtype = is_whole ? given : compute_dtype(given);
  const Tensor features = rows_of(ctx, *call.features, dtype);
  const Tensor gradients = rows_of(ctx, out_gradient, dtype);
  const Tensor result = matrices_of(ctx, out, out.dtype());
  const Tensor parts = is_whole ? Tensor() : ctx.empty({2, out.size()}, dtype);
  const auto part = [&](int64_t at) {
    return reshaped(ctx, piece_of(parts, {.begin = at, .end = at + 1}), result.shape());
  };
  const auto add = [&](Range rows, const ListTable& found) {
    const VoxelFilterGradientArgs args{.features = features,
                                       .out_gradient = piece_of(gradients, rows),
                                       .lists = found.lists ? &*found.lists : nullptr,
                                       .allow_tf32 = call.options.allow_tf32};
    compute_as(
        ctx, dtype, is_whole ? result : part(rows.begin > 0 ? 1 : 0),
        [&](const Tensor& sums) { ops_for(ctx).voxel_conv.filter_gradient(ctx, args, sums); });
    if (rows.begin > 0) add_up(ctx, parts);
  };
  if (!for_each_table(ctx, call, packed, GroupedBy::output, true, add)) return false;
  if (!is_whole) ops_for(ctx).convert(ctx, part(0), result);
  return true;
}

}  // namespace nearfield
