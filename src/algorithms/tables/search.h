#pragma once

#include "algorithms/features/geometric_features.h"
#include "algorithms/periodic/search.h"
#include "algorithms/search/ball_query.h"
#include "algorithms/search/pairs_within.h"
#include "algorithms/search/radius_search.h"
#include "algorithms/search/select.h"
#include "core/kernels/search.h"

namespace nearfield {

template <class Exec>
SearchKernels portable_search_table() {
  return {.build_index = build_index<Exec>,
          .radius_search = portable_radius_search<Exec>,
          .knn = portable_knn<Exec>,
          .ball_query = ball_query_by<Exec, PortableBalls>,
          .periodic_radius_search = periodic_radius_search<Exec>,
          .periodic_knn = periodic_knn<Exec>,
          .pairs_within = pairs_within_by<Exec, ListedRows>,
          .geometric_features = portable_geometric_features<Exec>};
}

}  // namespace nearfield
