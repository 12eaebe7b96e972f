#include "python/bindings.h"

namespace nearfield::python {
namespace {

nb::tuple arrays_of(BoxContents found) {
  return nb::make_tuple(to_python(std::move(found.values)), to_python(std::move(found.counts)));
}

}  // namespace

void bind_boxes(nb::module_& module) {
  using namespace nb::literals;
  module.def("box_iou", [](const Context& ctx, const Tensor& a, const Tensor& b) {
    return to_python(without_gil([&] { return box_iou(ctx, a, b); }));
  });
  module.def(
      "nms",
      [](const Context& ctx, const Tensor& boxes, const Tensor& scores, double threshold,
         std::optional<int64_t> capacity) {
        const NmsOptions options{.threshold = threshold, .capacity = capacity};
        return to_python(without_gil([&] { return nms(ctx, boxes, scores, options); }));
      },
      "ctx"_a, "boxes"_a, "scores"_a, "threshold"_a, "capacity"_a.none());
  module.def("points_in_boxes", [](const Context& ctx, const Tensor& points, const Tensor& boxes,
                                   int64_t nsample) {
    return arrays_of(without_gil([&] { return points_in_boxes(ctx, points, boxes, nsample); }));
  });
  module.def("roi_pool", [](const Context& ctx, const Tensor& points, const Tensor& features,
                            const Tensor& boxes, int64_t nsample) {
    return arrays_of(without_gil([&] { return roi_pool(ctx, points, features, boxes, nsample); }));
  });
}

}  // namespace nearfield::python
