#include <algorithm>
#include <utility>

#include "algorithms/portable.h"
#include "core/backend.h"
#include "core/checker.h"
#include "nearfield/kernel_map.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

constexpr int64_t kLargestEntry = 1 << 20;  // so that no position overflows int64
constexpr int64_t kLargestGrid = int64_t{1} << 31;

int64_t floor_div(int64_t a, int64_t b) { return (a / b) - (a % b < 0 ? 1 : 0); }

int32_t entry(const Checker& check, const char* name, const Shape& values, int axis, int num_axes,
              int64_t least) {
  if (values.size() != 1 && std::ssize(values) != num_axes) {
    check.fail(name, " must have one entry, or one for each of ", num_axes, " axes, got ", values);
  }
  const int64_t value = values.size() == 1 ? values.front() : values[axis];
  if (value < least || value > kLargestEntry) {
    check.fail(name, " must be from ", least, " to ", kLargestEntry, ", got ", values);
  }
  return static_cast<int32_t>(value);
}

/// Returns the number of axes.
int check_coordinates(const Checker& check, const TensorView& coordinates,
                      const KernelMapOptions& options) {
  Dim rows{.name = "num_voxels"};
  Dim columns{.name = "1 + num_axes"};
  check.shape("coordinates", coordinates, {rows, columns});
  if (coordinates.dtype() != int32) {
    check.fail<TypeError>("coordinates must be int32, got ", coordinates.dtype());
  }
  if (*columns < 2 || *columns > 1 + kSiteAxes) {
    check.fail("coordinates must have a batch index and 1 to 4 axes, got shape ",
               coordinates.shape());
  }
  if (*rows > kMostMapRows) check.fail("coordinates must have at most 2^30 rows, got ", *rows);
  const auto fits = [](int64_t size) { return size > 0 && size <= kLargestGrid; };
  if (!options.shape.empty() &&
      (std::ssize(options.shape) != *columns - 1 || !std::ranges::all_of(options.shape, fits))) {
    check.fail("shape must have ", *columns - 1, " entries from 1 to 2^31, got ", options.shape);
  }
  if (options.batch_size) check.at_least("batch_size", *options.batch_size, 1);
  return static_cast<int>(*columns) - 1;
}

KernelGeometry check_kernel(const Checker& check, const KernelMapOptions& options, int num_axes) {
  KernelGeometry kernel;
  for (int axis = 0; axis < num_axes; ++axis) {
    kernel.axes[kSiteAxes - num_axes + axis] = {
        .size = entry(check, "kernel_size", options.kernel_size, axis, num_axes, 1),
        .stride = entry(check, "stride", options.stride, axis, num_axes, 1),
        .dilation = entry(check, "dilation", options.dilation, axis, num_axes, 1),
        .padding = entry(check, "padding", options.padding, axis, num_axes, 0)};
    if (kernel.num_cells() > kMostCells) {
      check.fail("kernel_size must make at most ", kMostCells, " cells, got ", options.kernel_size);
    }
  }
  return kernel;
}

/// The inputs' bounding box, which is checked against the options if they ask for that. Waits.
SiteBox checked_box(const Checker& check, const TensorView& inputs,
                    const KernelMapOptions& options) {
  const SiteBox box = ops_for(check.context()).voxel_conv.bounding_box(check.context(), inputs);
  if (!options.check) return box;
  const auto require = [&](int64_t column, int64_t size, const auto&... limit) {
    if (box.low[column] >= 0 && box.high[column] < size) return;
    check.fail("coordinates must be from 0 to below ", limit..., ", got ",
               box.low[column] < 0 ? box.low[column] : box.high[column]);
  };
  if (options.batch_size) {
    require(0, *options.batch_size, "batch_size=", *options.batch_size, " in column 0");
  }
  const int64_t num_axes = std::ssize(options.shape);
  for (int64_t axis = 0; axis < num_axes; ++axis) {
    require(1 + kSiteAxes - num_axes + axis, options.shape[axis], "shape ", options.shape,
            " in column ", 1 + axis);
  }
  return box;
}

Shape output_grid(const Checker& check, const KernelGeometry& kernel, const Shape& shape) {
  Shape grid;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [size, stride, dilation, padding] = kernel.axes[kSiteAxes - shape.size() + axis];
    const int64_t span = int64_t{dilation} * (size - 1);
    grid.push_back(kernel.coarse_inputs
                       ? ((shape[axis] - 1) * stride) - (2 * padding) + size
                       : floor_div(shape[axis] + (2 * padding) - span - 1, stride) + 1);
  }
  if (std::ranges::any_of(grid, [](int64_t size) { return size <= 0; })) {
    check.fail("shape ", shape, " must leave a grid of outputs, got ", grid);
  }
  return grid;
}

/// A box around all outputs, or none if there can be no output.
std::optional<SiteBox> output_box(const Checker& check, SiteBox box, const KernelGeometry& kernel,
                                  const Shape& grid) {
  if (box.is_empty()) return {};
  for (int axis = 0; axis < kSiteAxes; ++axis) {
    const auto [size, stride, dilation, padding] = kernel.axes[axis];
    const int64_t span = int64_t{dilation} * (size - 1);
    int64_t& low = box.low[1 + axis];
    int64_t& high = box.high[1 + axis];
    if (kernel.coarse_inputs) {
      low = (low * stride) - padding;
      high = (high * stride) - padding + span;
    } else {
      low = -floor_div(span - padding - low, stride);
      high = floor_div(high + padding, stride);
    }
    if (const int64_t at = axis - kSiteAxes + std::ssize(grid); at >= 0) {
      low = std::max<int64_t>(low, 0);
      high = std::min(high, grid[at] - 1);
    }
    if (low > high) return {};
    if (low < INT32_MIN || high > INT32_MAX) {
      check.fail("the outputs' coordinates must fit int32, got ", low < INT32_MIN ? low : high);
    }
  }
  return box;
}

/// A box around all outputs that needs no look at the inputs.
SiteBox widest_box(const Shape& grid, std::optional<int64_t> batch_size, int num_axes) {
  SiteBox box;
  const auto span = [&](int column, std::optional<int64_t> size) {
    box.low[column] = size ? 0 : INT32_MIN;
    box.high[column] = std::min(size.value_or(kLargestGrid), kLargestGrid) - 1;
  };
  span(0, batch_size);
  for (int axis = 0; axis < num_axes; ++axis) {
    span(1 + kSiteAxes - num_axes + axis, grid.empty() ? std::nullopt : std::optional(grid[axis]));
  }
  return box;
}

KernelMap connect(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                  const KernelGeometry& kernel, MapForm form, bool forward_only) {
  const KernelMapSizes sizes{.num_inputs = inputs.shape(0),
                             .num_outputs = outputs.shape(0),
                             .num_cells = kernel.num_cells(),
                             .form = form};
  std::optional<int64_t> pairs;
  if (!forward_only) pairs = sizes.num_inputs * std::min(count_lists(sizes), kernel.fan_out());
  KernelMap map(ctx.empty({map_length(sizes, pairs)}, int32), sizes);
  const KernelMapParts parts = parts_of(ctx, map);
  const VoxelConvOps& ops = ops_for(ctx).voxel_conv;
  ops.fill_map(ctx, inputs, outputs, kernel, parts);
  if (parts.pairs) ops.clear_unused_pairs(ctx, *parts.pairs);
  return map;
}

GeneratedMap generate(const Checker& check, const TensorView& coordinates,
                      const KernelMapOptions& options, bool transposed) {
  const Context& ctx = check.context();
  const int num_axes = check_coordinates(check, coordinates, options);
  KernelGeometry kernel = check_kernel(check, options, num_axes);
  kernel.coarse_inputs = transposed;
  const Shape grid = output_grid(check, kernel, options.shape);
  if (coordinates.shape(0) * kernel.fan_out() > kMostMapRows) {
    check.fail("the voxels must reach at most 2^30 sites, got ", coordinates.shape(0),
               " that each reach ", kernel.fan_out());
  }
  if (options.capacity && (*options.capacity < 0 || *options.capacity > kMostMapRows)) {
    check.fail("capacity must be from 0 to 2^30, got ", *options.capacity);
  }
  return check.run([&] {
    const Tensor inputs = prepare(ctx, coordinates, int32);
    std::optional<SiteBox> bounds;
    if (options.capacity && !options.check) {
      bounds = widest_box(grid, options.batch_size, num_axes);
    } else if (inputs.size() > 0) {
      bounds = output_box(check, checked_box(check, inputs, options), kernel, grid);
    }
    const TensorView reaching(inputs.data(), {bounds ? inputs.shape(0) : 0, inputs.shape(1)}, {},
                              int32, inputs.device());
    const auto [outputs, overflow] = ops_for(ctx).voxel_conv.new_sites(
        ctx, reaching, kernel, bounds.value_or(SiteBox{}), options.capacity);
    return GeneratedMap{
        .map = connect(ctx, inputs, outputs, kernel, MapForm::generated, options.forward_only),
        .coordinates = outputs,
        .shape = grid,
        .overflow = overflow};
  });
}

void describe_ops() {
  struct Make : KernelMapOptions {
    TensorView coordinates;
  };
  const registry::Members<Make> grid{NF_ARG(shape, .presence = Presence::optional),
                                     NF_ARG(batch_size), NF_ARG(forward_only), NF_ARG(check)};
  describe<Make>(
      "submanifold_map",
      registry::join<Make>({{NF_ARG(coordinates), NF_ARG(kernel_size), NF_ARG(dilation)}, grid}),
      {"data"}, [](const Context& ctx, const Make& call) {
        return results(submanifold_map(ctx, call.coordinates, call).data());
      });
  for (const auto& [name, make] :
       {std::pair("strided_map", &strided_map), {"transposed_map", &transposed_map}}) {
    describe<Make>(name,
                   registry::join<Make>({{NF_ARG(coordinates), NF_ARG(kernel_size), NF_ARG(stride),
                                          NF_ARG(padding), NF_ARG(dilation), NF_ARG(capacity)},
                                         grid}),
                   {"data", "coordinates", "overflow?"},
                   [run = make](const Context& ctx, const Make& call) {
                     const GeneratedMap made = run(ctx, call.coordinates, call);
                     return results(made.map.data(), made.coordinates, made.overflow);
                   });
  }
}

const Descriptions kDescriptions(describe_ops);

}  // namespace

KernelMap submanifold_map(const Context& ctx, const TensorView& coordinates,
                          const KernelMapOptions& options) {
  const Checker check("submanifold_map", ctx);
  KernelGeometry kernel =
      check_kernel(check, options, check_coordinates(check, coordinates, options));
  for (KernelAxis& axis : kernel.axes) {
    if (axis.size % 2 == 0) check.fail("kernel_size must be odd, got ", options.kernel_size);
    if (axis.stride != 1) check.fail("stride must be 1, got ", options.stride);
    if (axis.padding != 0) check.fail("padding must be 0, got ", options.padding);
    axis.padding = int64_t{axis.dilation} * (axis.size / 2);
  }
  if (options.capacity) check.fail("capacity must not be given, since the rows are the inputs'");
  return check.run([&] {
    const Tensor sites = prepare(ctx, coordinates, int32);
    if (options.check && sites.size() > 0 && (options.batch_size || !options.shape.empty())) {
      checked_box(check, sites, options);
    }
    return connect(ctx, sites, sites, kernel, MapForm::submanifold, options.forward_only);
  });
}

GeneratedMap strided_map(const Context& ctx, const TensorView& coordinates,
                         const KernelMapOptions& options) {
  return generate(Checker("strided_map", ctx), coordinates, options, false);
}

GeneratedMap transposed_map(const Context& ctx, const TensorView& coordinates,
                            const KernelMapOptions& options) {
  return generate(Checker("transposed_map", ctx), coordinates, options, true);
}

}  // namespace nearfield
