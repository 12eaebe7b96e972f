#include "nearfield/boxes.h"

#include <algorithm>
#include <cmath>

#include "core/backend.h"
#include "ops/clouds.h"
#include "ops/grouping.h"
#include "ops/outputs.h"
#include "ops/prepare.h"
#include "registry/describe.h"

namespace nearfield {
namespace {

void check_boxes(const Checker& check, const char* name, const TensorView& boxes, Dim& count,
                 Dim& length) {
  check.shape(name, boxes, {count, length});
  check.floating(name, boxes);
  if (*length != 5 && *length != 7) {
    check.fail(name, " must have 5 or 7 numbers for each box, got shape ", boxes.shape());
  }
  if (*count > kMaxPoints) {
    check.fail(name, " must have at most ", kMaxPoints, " rows, got ", boxes.shape());
  }
}

Tensor packed(const Context& ctx, const TensorView& reals) {
  return prepare(ctx, reals, compute_dtype(reals.dtype()));
}

/// Returns the shape of the overlaps.
Shape check_box_pairs(const Checker& check, const TensorView& a, const TensorView& b,
                      bool aligned) {
  Dim rows{.name = "num_a"};
  Dim columns{.name = "num_b"};
  Dim length{.name = "5 or 7"};
  check_boxes(check, "a", a, rows, length);
  check_boxes(check, "b", b, aligned ? rows : columns, length);
  check.same_precision("b", b, "a", a);
  return aligned ? Shape{*rows} : Shape{*rows, *columns};
}

void check_points_and_boxes(const Checker& check, const TensorView& points,
                            const TensorView* features, const TensorView& boxes) {
  BatchDims dims{.dense = points.ndim() == 3};
  Dim num_points{.name = "num_points"};
  Dim num_boxes{.name = "num_boxes"};
  Dim channels{.name = "channels"};
  check.shape("points", points, {num_points, 3}, dims.dense_batch());
  check.floating("points", points);
  check.shape("boxes", boxes, {num_boxes, 7}, dims.dense_batch());
  check.floating("boxes", boxes);
  check.same_precision("boxes", boxes, "points", points);
  if (features != nullptr) {
    check.shape("features", *features, {num_points, channels}, dims.dense_batch());
  }
}

/// This and the following ones allocate the result if `out` is null.
Tensor overlaps(const Context& ctx, const TensorView& a, const TensorView& b, const TensorView* out,
                const BoxIouOptions& options) {
  const Checker check("box_iou", ctx);
  const Shape shape = check_box_pairs(check, a, b, options.aligned);
  const DType dtype = compute_dtype(a.dtype());
  if (out != nullptr)
    OutputChecks(check, {{"a", &a}, {"b", &b}}).require("out", *out, shape, dtype);
  return check.run([&] {
    Tensor ratios = output(ctx, out, shape, dtype);
    ops_for(ctx).box_iou(ctx, packed(ctx, a), packed(ctx, b), options, ratios);
    return ratios;
  });
}

Tensor suppress(const Context& ctx, const TensorView& boxes, const TensorView& scores,
                const TensorView* out, const NmsOptions& options) {
  const Checker check("nms", ctx);
  Dim count{.name = "num_boxes"};
  Dim length{.name = "5 or 7"};
  check_boxes(check, "boxes", boxes, count, length);
  check.shape("scores", scores, {count});
  check.floating("scores", scores);
  if (std::isnan(options.threshold)) check.fail("threshold must be a number, got nan");
  const int64_t capacity = options.capacity.value_or(out != nullptr ? out->size() : 0);
  check.at_least("capacity", capacity, 0);
  if (out != nullptr) {
    OutputChecks(check, {{"boxes", &boxes}, {"scores", &scores}})
        .require("out", *out, {capacity}, int64);
  }
  return check.run([&] {
    std::optional<Tensor> fixed;
    if (out != nullptr || options.capacity) fixed = output(ctx, out, {capacity}, int64);
    return ops_for(ctx).nms(ctx, packed(ctx, boxes), packed(ctx, scores), options.threshold, fixed);
  });
}

/// With features, for `roi_pool`.
BoxContents contents(const Context& ctx, const TensorView& points, const TensorView* features,
                     const TensorView& boxes, int64_t nsample, const BoxContents* out) {
  const Checker check(features != nullptr ? "roi_pool" : "points_in_boxes", ctx);
  check_points_and_boxes(check, points, features, boxes);
  check.at_least("nsample", nsample, 1);
  const Shape rows(boxes.shape().begin(), boxes.shape().end() - 1);
  Shape slots = rows;
  slots.push_back(nsample);
  const TensorView* values = out != nullptr ? &out->values : nullptr;
  if (out != nullptr) {
    Shape shape = slots;
    if (features != nullptr) shape.push_back(features->shape(-1));
    OutputChecks outputs(check, {{"points", &points}, {"features", features}, {"boxes", &boxes}});
    outputs.require("out.values", *values, shape, features != nullptr ? features->dtype() : int64);
    outputs.require("out.counts", out->counts, rows, int64);
  }
  BoxContents found = check.run([&] {
    BoxContents lists{.values = output(ctx, features == nullptr ? values : nullptr, slots, int64),
                      .counts = output(ctx, out != nullptr ? &out->counts : nullptr, rows, int64)};
    ops_for(ctx).points_in_boxes(ctx, packed(ctx, points), packed(ctx, boxes), lists);
    return lists;
  });
  if (features != nullptr) {
    found.values = gather_rows(check, *features, found.values, values, {.check = false});
  }
  return found;
}

}  // namespace

Tensor box_iou(const Context& ctx, const TensorView& a, const TensorView& b,
               const BoxIouOptions& options) {
  return overlaps(ctx, a, b, nullptr, options);
}

void box_iou_into(const Context& ctx, const TensorView& a, const TensorView& b,
                  const TensorView& out, const BoxIouOptions& options) {
  overlaps(ctx, a, b, &out, options);
}

Tensor box_iou_backward(const Context& ctx, const TensorView& out_gradient, const TensorView& a,
                        const TensorView& b, const BoxIouOptions& options) {
  const Checker check("box_iou_backward", ctx);
  const Shape shape = check_box_pairs(check, a, b, options.aligned);
  options.aligned ? check.shape("out_gradient", out_gradient, {shape[0]})
                  : check.shape("out_gradient", out_gradient, {shape[0], shape[1]});
  check.floating("out_gradient", out_gradient);
  check.same_precision("out_gradient", out_gradient, "a", a);
  return check.run([&] {
    return compute_as(
        ctx, compute_dtype(a.dtype()), ctx.empty(a.shape(), a.dtype()), [&](const Tensor& wide) {
          ops_for(ctx).box_iou_backward(ctx, packed(ctx, out_gradient), packed(ctx, a),
                                        packed(ctx, b), options, wide);
        });
  });
}

Tensor nms(const Context& ctx, const TensorView& boxes, const TensorView& scores,
           const NmsOptions& options) {
  return suppress(ctx, boxes, scores, nullptr, options);
}

void nms_into(const Context& ctx, const TensorView& boxes, const TensorView& scores,
              const TensorView& out, const NmsOptions& options) {
  suppress(ctx, boxes, scores, &out, options);
}

BoxContents points_in_boxes(const Context& ctx, const TensorView& points, const TensorView& boxes,
                            int64_t nsample) {
  return contents(ctx, points, nullptr, boxes, nsample, nullptr);
}

void points_in_boxes_into(const Context& ctx, const TensorView& points, const TensorView& boxes,
                          int64_t nsample, const BoxContents& out) {
  contents(ctx, points, nullptr, boxes, nsample, &out);
}

BoxContents roi_pool(const Context& ctx, const TensorView& points, const TensorView& features,
                     const TensorView& boxes, int64_t nsample) {
  return contents(ctx, points, &features, boxes, nsample, nullptr);
}

void roi_pool_into(const Context& ctx, const TensorView& points, const TensorView& features,
                   const TensorView& boxes, int64_t nsample, const BoxContents& out) {
  contents(ctx, points, &features, boxes, nsample, &out);
}

Tensor containing_box(const Context& ctx, const TensorView& points, const TensorView& boxes) {
  const Checker check("containing_box", ctx);
  check_points_and_boxes(check, points, nullptr, boxes);
  return check.run([&] {
    Tensor out = ctx.empty(Shape(points.shape().begin(), points.shape().end() - 1), int64);
    ops_for(ctx).containing_box(ctx, packed(ctx, points), packed(ctx, boxes), out);
    return out;
  });
}

BoxCells box_cells(const Context& ctx, const TensorView& points, const TensorView& boxes,
                   const BoxCellsOptions& options) {
  const Checker check("box_cells", ctx);
  check_points_and_boxes(check, points, nullptr, boxes);
  BoxCellsOptions full = options;
  if (full.grid.size() == 1) full.grid.assign(3, options.grid[0]);
  if (full.grid.size() != 3) check.fail("grid must be 1 or 3 numbers, got ", full.grid.size());
  int64_t room = kMaxPoints / std::max<int64_t>(boxes.size() / 7, 1);
  for (const int64_t count : full.grid) {
    check.at_least("grid", count, 1);
    room /= count;
  }
  if (room == 0) check.fail("the boxes must have at most ", kMaxPoints, " cells in all");
  if (!(options.margin >= 0))
    check.fail("margin must not be negative or NaN, got ", options.margin);
  check.at_least("capacity", options.capacity.value_or(0), 0);
  return check.run(
      [&] { return ops_for(ctx).box_cells(ctx, packed(ctx, points), packed(ctx, boxes), full); });
}

namespace {

void describe_ops() {
  struct Overlaps : BoxIouOptions {
    TensorView a, b, out_gradient;
  };
  describe<Overlaps>("box_iou",
                     {NF_ARG(a), NF_ARG(b), NF_ARG(aligned, .presence = Presence::added),
                      NF_ARG(intersection, .presence = Presence::added)},
                     {"out"}, [](const Context& ctx, const Overlaps& call) {
                       return results(box_iou(ctx, call.a, call.b, call));
                     });
  describe<Overlaps>(
      "box_iou_backward",
      {NF_ARG(out_gradient), NF_ARG(a), NF_ARG(b), NF_ARG(aligned), NF_ARG(intersection)}, {"out"},
      [](const Context& ctx, const Overlaps& call) {
        return results(box_iou_backward(ctx, call.out_gradient, call.a, call.b, call));
      });

  struct Cells : BoxCellsOptions {
    TensorView points, boxes;
  };
  describe<Cells>("containing_box", {NF_ARG(points), NF_ARG(boxes)}, {"out"},
                  [](const Context& ctx, const Cells& call) {
                    return results(containing_box(ctx, call.points, call.boxes));
                  });
  describe<Cells>("box_cells",
                  {NF_ARG(points), NF_ARG(boxes), NF_ARG(grid), NF_ARG(margin), NF_ARG(capacity)},
                  {"indices", "cells", "count"}, [](const Context& ctx, const Cells& call) {
                    auto [indices, cells, count] = box_cells(ctx, call.points, call.boxes, call);
                    return results(std::move(indices), std::move(cells), std::move(count));
                  });

  struct Suppress : NmsOptions {
    TensorView boxes, scores;
  };
  describe<Suppress>("nms", {NF_ARG(boxes), NF_ARG(scores), NF_ARG(threshold), NF_ARG(capacity)},
                     {"indices"}, [](const Context& ctx, const Suppress& call) {
                       return results(nms(ctx, call.boxes, call.scores, call));
                     });

  struct Contents {
    TensorView points, boxes;
    int64_t nsample;
  };
  describe<Contents>("points_in_boxes", {NF_ARG(points), NF_ARG(boxes), NF_ARG(nsample)},
                     {"indices", "counts"}, [](const Context& ctx, const Contents& call) {
                       auto [indices, counts] =
                           points_in_boxes(ctx, call.points, call.boxes, call.nsample);
                       return results(std::move(indices), std::move(counts));
                     });

  struct Pool : Contents {
    TensorView features;
  };
  describe<Pool>("roi_pool", {NF_ARG(points), NF_ARG(features), NF_ARG(boxes), NF_ARG(nsample)},
                 {"pooled", "counts"}, [](const Context& ctx, const Pool& call) {
                   auto [pooled, counts] =
                       roi_pool(ctx, call.points, call.features, call.boxes, call.nsample);
                   return results(std::move(pooled), std::move(counts));
                 });
}

const Descriptions kDescriptions(describe_ops);

}  // namespace
}  // namespace nearfield
