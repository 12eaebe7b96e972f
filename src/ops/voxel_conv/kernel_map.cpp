#include "nearfield/kernel_map.h"

#include <utility>

#include "algorithms/portable.h"
#include "core/checker.h"
#include "ops/voxel_conv/map_shapes.h"

namespace nearfield {
namespace {

/// Kernels load several entries at once.
constexpr uintptr_t kAlignment = 16;

void check_part(const Checker& check, const char* name, const TensorView& part, const Shape& shape,
                DType dtype) {
  check.device(name, part);
  if (part.dtype() != dtype) {
    check.fail<TypeError>(name, " must have dtype ", dtype, ", got ", part.dtype());
  }
  if (part.shape() != shape) check.fail(name, " must have shape ", shape, ", got ", part.shape());
  const bool aligned = reinterpret_cast<uintptr_t>(part.data()) % kAlignment == 0;
  if (part.size() > 0 && !(part.is_contiguous() && aligned)) {
    check.fail(name, " must be row-major and aligned to ", kAlignment, " bytes");
  }
}

void check_table(const Checker& check, const CellTable& table, int64_t rows, int64_t cells) {
  const TableShapes shapes = table_shapes(rows, cells);
  check_part(check, "order", table.order, shapes.order, int32);
  check_part(check, "sources", table.sources, shapes.sources, int32);
  check_part(check, "masks", table.masks, shapes.masks, int32);
}

}  // namespace

KernelMap::KernelMap(KernelMapParts parts) : parts_(std::move(parts)) {
  const Context ctx(device());
  const Checker check("KernelMap", ctx);
  Dim cells{.name = "num_cells"};
  Dim slots{.name = "num_slots"};
  check.shape("sources", parts_.forward.sources, {cells, slots});
  check.at_least("the number of cells", *cells, 1);
  check.at_least("num_inputs", num_inputs(), 0);
  check.at_least("num_outputs", num_outputs(), 0);
  if (parts_.submanifold && (num_inputs() != num_outputs() || *cells % 2 == 0)) {
    check.fail("a submanifold map must have as many inputs as outputs, and a centre cell");
  }
  if (parts_.backward.has_value() != (parts_.pairs && !parts_.submanifold)) {
    check.fail("backward must be given if and only if pairs is, outside a submanifold map");
  }
  check_table(check, parts_.forward, num_outputs(), *cells);
  if (parts_.backward) check_table(check, *parts_.backward, num_inputs(), *cells);
  if (parts_.pairs) {
    const auto& [pairs, splits] = *parts_.pairs;
    check_part(check, "pairs", pairs, {pairs.size() / 2, 2}, int32);
    check_part(check, "splits", splits, {count_lists(*cells, parts_.submanifold) + 1}, int64);
  }
}

KernelMap KernelMap::inverse() const {
  if (parts_.submanifold) throw ValueError("inverse: the map must not be a submanifold map");
  if (!parts_.backward) throw ValueError("inverse: the map must not be forward_only");
  KernelMap other = *this;
  other.parts_.forward = *parts_.backward;
  other.parts_.backward = parts_.forward;
  std::swap(other.parts_.num_inputs, other.parts_.num_outputs);
  other.parts_.inverse = !parts_.inverse;
  return other;
}

}  // namespace nearfield
