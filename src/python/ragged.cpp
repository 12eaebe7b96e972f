#include "python/bindings.h"

namespace nearfield::python {

void bind_ragged(nb::module_& module) {
  using namespace nb::literals;
  module.def("ragged_sum",
             [](const Context& ctx, const Tensor& values, const Tensor& splits, bool check) {
               return to_python(
                   without_gil([&] { return ragged_sum(ctx, values, splits, {.check = check}); }));
             });
  module.def(
      "ragged_to_dense",
      [](const Context& ctx, const Tensor& values, const Tensor& splits, int64_t width,
         const Tensor* fill, bool check) {
        const RaggedToDenseOptions options{.fill = view_of(fill), .check = check};
        return to_python(
            without_gil([&] { return ragged_to_dense(ctx, values, splits, width, options); }));
      },
      "ctx"_a, "values"_a, "splits"_a, "width"_a, "fill"_a.none(), "check"_a);
}

}  // namespace nearfield::python
