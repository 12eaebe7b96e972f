#pragma once

#include "python/bindings.h"

namespace nearfield::python {

/// Calls the method of `source` if that is a SpatialIndex, and else the function on those points.
template <class Method, class Function>
auto search(nb::handle source, const Tensor* queries, Method method, Function function) {
  const auto* index =
      nb::isinstance<SpatialIndex>(source) ? nb::inst_ptr<SpatialIndex>(source) : nullptr;
  const auto* points = index == nullptr ? &nb::cast<const Tensor&>(source) : nullptr;
  return without_gil([&] {
    if (index != nullptr) return queries != nullptr ? method(*index, *queries) : method(*index);
    return queries != nullptr ? function(*points, *queries) : function(*points);
  });
}

}  // namespace nearfield::python
