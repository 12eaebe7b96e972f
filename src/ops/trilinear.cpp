#include "nearfield/trilinear.h"

#include "core/backend.h"
#include "core/layout.h"
#include "ops/clouds.h"
#include "ops/grouping.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

using Size = std::array<int64_t, 3>;

/// This and the next allocate the result if `out` is null.
Corners find_corners(const Checker& check, const TensorView& points, Size size, const Corners* out,
                     const TrilinearOptions& options) {
  const Context& ctx = check.context();
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  check.shape("points", points, {num_points, 3}, dims.dense_batch());
  check.floating("points", points);
  const Shape nodes(size.begin(), size.end());
  if (byte_size(nodes, uint8).value_or(INT64_MAX) > kMaxPoints) {
    check.fail("the grid must have from 0 to ", kMaxPoints, " nodes, got ", nodes);
  }
  Shape shape = points.shape();
  shape.back() = 8;
  const DType dtype = compute_dtype(points.dtype());
  if (out != nullptr) {
    OutputChecks outputs(check, {{"points", &points}});
    outputs.require("out.indices", out->indices, shape, int32);
    outputs.require("out.weights", out->weights, shape, dtype);
  }
  return check.run([&] {
    const Tensor packed = prepare(ctx, points, dtype);
    const OpTable& ops = ops_for(ctx);
    const int64_t count = points.size() / 3;
    const int64_t outside = options.check ? ops.find_outside_grid(ctx, packed, size) : count;
    if (outside < count) {
      check.fail("points must lie from 0 to the last of ", nodes, " nodes, got one outside at row ",
                 outside);
    }
    Corners corners =
        out != nullptr ? *out : Corners{ctx.empty(shape, int32), ctx.empty(shape, dtype)};
    ops.trilinear_corners(ctx, packed, size, corners);
    return corners;
  });
}

Tensor read_grid(const Context& ctx, const TensorView& grid, const TensorView& points,
                 const TensorView* out, const TrilinearOptions& options) {
  const Checker check("devoxelize", ctx);
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  Dim x{.name = "size_x"};
  Dim y{.name = "size_y"};
  Dim z{.name = "size_z"};
  Dim channels{.name = "channels"};
  check.shape("points", points, {num_points, 3}, dims.dense_batch());
  check.shape("grid", grid, {x, y, z, channels}, dims.dense_batch());
  check.floating("grid", grid);
  if (out != nullptr) {
    Shape shape = points.shape();
    shape.back() = *channels;
    OutputChecks(check, {{"grid", &grid}, {"points", &points}})
        .require("out", *out, shape, grid.dtype());
  }
  const Corners corners = find_corners(check, points, {*x, *y, *z}, nullptr, options);
  Shape flat{*x * *y * *z, *channels};
  if (dims.dense) flat.insert(flat.begin(), *dims.batch);
  const Tensor nodes = check.run([&] { return reshaped(ctx, {grid, nullptr}, flat); });
  return sum_rows(check, nodes, corners.indices, corners.weights, out, {.check = false});
}

}  // namespace

Corners trilinear_corners(const Context& ctx, const TensorView& points, Size size,
                          const TrilinearOptions& options) {
  return find_corners(Checker("trilinear_corners", ctx), points, size, nullptr, options);
}

void trilinear_corners_into(const Context& ctx, const TensorView& points, Size size,
                            const Corners& out, const TrilinearOptions& options) {
  find_corners(Checker("trilinear_corners", ctx), points, size, &out, options);
}

Tensor devoxelize(const Context& ctx, const TensorView& grid, const TensorView& points,
                  const TrilinearOptions& options) {
  return read_grid(ctx, grid, points, nullptr, options);
}

void devoxelize_into(const Context& ctx, const TensorView& grid, const TensorView& points,
                     const TensorView& out, const TrilinearOptions& options) {
  read_grid(ctx, grid, points, &out, options);
}

namespace {

void describe_ops() {
  struct Locate : TrilinearOptions {
    TensorView points;
    std::variant<int64_t, Shape> size;
  };
  describe<Locate>("trilinear_corners",
                   {NF_ARG(points), NF_ARG(size, .kind = Kind::integer_or_list), NF_ARG(check)},
                   {"indices", "weights"}, [](const Context& ctx, const Locate& call) {
                     const auto* one = std::get_if<int64_t>(&call.size);
                     const Shape size =
                         one != nullptr ? Shape(3, *one) : std::get<Shape>(call.size);
                     if (size.size() != 3) {
                       Checker("trilinear_corners", ctx)
                           .fail("size must be one number or three, got ", size.size());
                     }
                     auto [indices, weights] =
                         trilinear_corners(ctx, call.points, {size[0], size[1], size[2]}, call);
                     return results(std::move(indices), std::move(weights));
                   });

  struct Read : TrilinearOptions {
    TensorView grid, points;
  };
  describe<Read>("devoxelize", {NF_ARG(grid), NF_ARG(points), NF_ARG(check)}, {"out"},
                 [](const Context& ctx, const Read& call) {
                   return results(devoxelize(ctx, call.grid, call.points, call));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
