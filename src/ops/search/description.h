#pragma once

// What the descriptions of the searches share.

#include "nearfield/search.h"
#include "registry/describe.h"

namespace nearfield {

struct SearchSets {
  registry::Searched points;
  std::optional<TensorView> queries;

  /// Calls `method(index, [queries])` if there is an index, and else `function(points, [queries])`.
  template <class Method, class Function>
  [[nodiscard]] auto search(Method method, Function function) const {
    if (const auto* index = points.index)
      return queries ? method(*index, *queries) : method(*index);
    return queries ? function(points.points, *queries) : function(points.points);
  }
};

template <class Call>
registry::Members<Call> distance_members() {
  return {NF_ARG(squared), NF_ARG(return_distances), NF_ARG(box, .kind = Kind::box),
          NF_ARG(periodic)};
}

/// They come last, where stored programs may lack them.
template <class Call>
registry::Members<Call> added_members() {
  return {NF_ARG(periodic_by_cloud, .kind = Kind::flag_rows, .presence = Presence::added)};
}

template <class Call>
registry::Members<Call> search_members() {
  return {
      NF_ARG(point_splits, .kind = Kind::splits),
      NF_ARG(query_splits, .kind = Kind::splits),
      NF_ARG(index_dtype),
      NF_ARG(metric, .choices = {{"l2", Metric::l2}, {"l1", Metric::l1}, {"linf", Metric::linf}}),
      NF_ARG(exclude_self),
      NF_ARG(exclude_coincident),
      NF_ARG(check)};
}

}  // namespace nearfield
