#include "nearfield/kernel_map.h"

#include <utility>

#include "algorithms/portable.h"
#include "core/checker.h"
#include "core/map_layout.h"
#include "nearfield/copy.h"

namespace nearfield {
namespace {

/// Kernels load several entries at once.
constexpr uintptr_t kAlignment = 16;

int64_t count_slots(int64_t rows) {
  return ceil_div(rows, CellTable::kSlotMultiple) * CellTable::kSlotMultiple;
}

int64_t table_length(int64_t rows, int64_t cells) {
  const int64_t slots = count_slots(rows);
  return (slots * (1 + cells)) + (ceil_div(cells, 32) * slots / CellTable::kSlotsPerMask);
}

/// Hands out the parts of a map's data one after the other.
class PartCutter {
 public:
  explicit PartCutter(Tensor data) : data_(std::move(data)) {}

  [[nodiscard]] int64_t entries_left() const { return data_.size() - taken_; }

  Tensor take(Shape shape, DType dtype = int32) {
    TensorView part(data_.data<int32_t>() + taken_, std::move(shape), {}, dtype, data_.device());
    taken_ += part.nbytes() / int32.itemsize;
    return {std::move(part), data_.owner()};
  }

  CellTable take_table(int64_t rows, int64_t cells) {
    const int64_t slots = count_slots(rows);
    return {.order = take({slots}),
            .sources = take({cells, slots}),
            .masks = take({ceil_div(cells, 32), slots / CellTable::kSlotsPerMask})};
  }

 private:
  Tensor data_;
  int64_t taken_ = 0;
};

}  // namespace

int64_t map_length(const KernelMapSizes& sizes, std::optional<int64_t> pairs) {
  const int64_t forward = table_length(sizes.num_outputs, sizes.num_cells);
  if (!pairs) return forward;
  const bool submanifold = sizes.form == MapForm::submanifold;
  const int64_t backward = submanifold ? 0 : table_length(sizes.num_inputs, sizes.num_cells);
  return forward + backward + (4 * ceil_div(*pairs, 2)) + (2 * (count_lists(sizes) + 1));
}

CellTable empty_table(const Context& ctx, int64_t rows, int64_t cells) {
  return PartCutter(ctx.empty({table_length(rows, cells)}, int32)).take_table(rows, cells);
}

KernelMapParts parts_of(const Context& ctx, const KernelMap& map) {
  const Tensor& data = map.data();
  const bool aligned = reinterpret_cast<uintptr_t>(data.data()) % kAlignment == 0;
  PartCutter cutter(aligned && data.is_contiguous() ? data : copy(ctx, data));
  KernelMapParts parts{.num_inputs = map.num_inputs(),
                       .num_outputs = map.num_outputs(),
                       .submanifold = map.sizes().form == MapForm::submanifold,
                       .inverse = map.sizes().form == MapForm::inverse};
  if (parts.inverse) parts.backward = cutter.take_table(parts.num_inputs, map.num_cells());
  parts.forward = cutter.take_table(parts.num_outputs, map.num_cells());
  if (map.forward_only()) return parts;
  if (map.sizes().form == MapForm::generated) {
    parts.backward = cutter.take_table(parts.num_inputs, map.num_cells());
  }
  const int64_t splits = count_lists(map.sizes()) + 1;
  parts.pairs = {.pairs = cutter.take({(cutter.entries_left() / 2) - splits, 2}),
                 .splits = cutter.take({splits}, int64)};
  return parts;
}

KernelMap::KernelMap(Tensor data, const KernelMapSizes& sizes)
    : data_(std::move(data)), sizes_(sizes) {
  const Context ctx(device());
  const Checker check("KernelMap", ctx);
  if (data_.dtype() != int32) check.fail<TypeError>("data must be int32, got ", data_.dtype());
  const auto within = [](int64_t size, int64_t most) { return size >= 0 && size <= most; };
  const bool possible = within(num_inputs(), kMostMapRows) && within(num_outputs(), kMostMapRows) &&
                        within(num_cells() - 1, kMostCells - 1) &&
                        (sizes.form != MapForm::submanifold ||
                         (num_inputs() == num_outputs() && num_cells() % 2 == 1));
  const int64_t for_pairs = possible ? data_.size() - map_length(sizes, 0) : -1;
  const bool fits = (for_pairs >= 0 && for_pairs % 4 == 0) || (possible && forward_only());
  if (data_.ndim() != 1 || !fits) {
    check.fail("data must be that of a map with ", num_inputs(), " inputs, ", num_outputs(),
               " outputs and ", num_cells(), " cells, got shape ", data_.shape());
  }
}

bool KernelMap::forward_only() const {
  return sizes_.form != MapForm::inverse && data_.size() == map_length(sizes_, {});
}

KernelMap KernelMap::inverse() const {
  if (sizes_.form == MapForm::submanifold) {
    throw ValueError("inverse: the map must not be a submanifold map");
  }
  if (forward_only()) throw ValueError("inverse: the map must not be forward_only");
  return {data_,
          {.num_inputs = num_outputs(),
           .num_outputs = num_inputs(),
           .num_cells = num_cells(),
           .form = sizes_.form == MapForm::inverse ? MapForm::generated : MapForm::inverse}};
}

}  // namespace nearfield
