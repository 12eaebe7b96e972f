#pragma once

#include "algorithms/features/geometric_features.h"
#include "algorithms/m3c2/compare.h"
#include "algorithms/periodic/search.h"
#include "algorithms/search/ball_query.h"
#include "algorithms/search/pairs_within.h"
#include "algorithms/search/radius_search.h"
#include "algorithms/search/select.h"
#include "core/kernels/search.h"

namespace nearfield {

/// The searches that tuned kernels keep, or hand some calls to.
template <class Exec>
SearchKernels basic_search_table() {
  SearchKernels ops{};
  ops.build_index = build_index<Exec>;
  ops.periodic_radius_search = periodic_radius_search<Exec>;
  ops.periodic_knn = periodic_knn<Exec>;
  ops.pairs_within = pairs_within_by<Exec, ListedRows>;
  return ops;
}

/// Adds the others to those.
template <class Exec>
SearchKernels portable_search_table(SearchKernels ops) {
  ops.radius_search = portable_radius_search<Exec>;
  ops.knn = portable_knn<Exec>;
  ops.ball_query = ball_query_by<Exec, PortableBalls>;
  ops.geometric_features = portable_geometric_features<Exec>;
  ops.m3c2 = m3c2_by<Exec, PortableCylinders>;
  return ops;
}

}  // namespace nearfield
