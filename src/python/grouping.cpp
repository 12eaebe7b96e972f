#include <nanobind/stl/vector.h>

#include "ops/grouping_gradients.h"
#include "ops/prepare.h"
#include "python/bindings.h"

namespace nearfield::python {
namespace {

using namespace nb::literals;

nb::object python_pair_vectors(const Context& ctx, const Tensor& points, const Tensor& queries,
                               const Tensor& indices, const Tensor& splits, int64_t index_bound,
                               std::optional<int64_t> num_clouds, std::optional<Tensor> shifts,
                               const Tensor* box, const Tensor* query_splits) {
  Neighbors list;
  list.indices = indices;
  list.splits = splits;
  list.index_bound = index_bound;
  list.num_clouds = num_clouds;
  list.shifts = std::move(shifts);
  const PairVectorsOptions options{.box = view_of(box), .query_splits = view_of(query_splits)};
  return to_python(without_gil([&] { return pair_vectors(ctx, points, queries, list, options); }));
}

}  // namespace

void bind_grouping(nb::module_& module) {
  module.def(
      "gather",
      [](const Context& ctx, const Tensor& features, const Tensor& indices, const Tensor* fill,
         bool check) {
        const GatherOptions options{.fill = view_of(fill), .check = check};
        return to_python(without_gil([&] { return gather(ctx, features, indices, options); }));
      },
      "ctx"_a, "features"_a, "indices"_a, "fill"_a.none(), "check"_a);
  module.def("interpolate", [](const Context& ctx, const Tensor& features, const Tensor& indices,
                               const Tensor& weights, bool check) {
    return to_python(without_gil(
        [&] { return interpolate(ctx, features, indices, weights, {.check = check}); }));
  });
  module.def(
      "spread_rows",
      [](const Context& ctx, const Tensor& values, const Tensor& indices, const Tensor* weights,
         const Shape& shape, bool check) {
        return to_python(without_gil([&] {
          return detail::spread_rows(ctx, values, indices, view_of(weights), shape, check);
        }));
      },
      "ctx"_a, "values"_a, "indices"_a, "weights"_a.none(), "shape"_a, "check"_a = false);
  module.def("dot_rows", [](const Context& ctx, const Tensor& features, const Tensor& indices,
                            const Tensor& values) {
    return to_python(without_gil([&] { return detail::dot_rows(ctx, features, indices, values); }));
  });
  module.def("reshaped", reshaped);
  module.def("pair_vectors", python_pair_vectors, "ctx"_a, "points"_a, "queries"_a, "indices"_a,
             "splits"_a, "index_bound"_a, "num_clouds"_a.none(), "shifts"_a.none(), "box"_a.none(),
             "query_splits"_a.none());
}

}  // namespace nearfield::python
