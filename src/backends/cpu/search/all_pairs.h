#pragma once

// No index at all: every query meets every point of its cloud.

#include <cstdint>

#include "algorithms/search/problem.h"

namespace nearfield::cpu {

/// Points and queries in the caller's order.
template <class T>
struct AllPairsView {
  const Site<T>* points;
  const Site<T>* queries;

  template <class Visit>
  void walk(int64_t /*slot*/, const Probe<T>& /*probe*/, Range cloud, Visit visit) const {
    for (int64_t at = cloud.begin; at < cloud.end; ++at) visit(points[at]);
  }
};

/// Whether there are at most `pairs_per_site` pairs to test for each point and query.
template <class T>
bool has_few_pairs(const SearchProblem<T>& problem, int64_t pairs_per_site) {
  int64_t budget = pairs_per_site * (int64_t{problem.points.size} + problem.queries.size);
  for (int64_t cloud = 0; cloud < problem.points.num_clouds && budget >= 0; ++cloud) {
    budget -= problem.points.range_of(cloud).size() * problem.queries.range_of(cloud).size();
  }
  return budget >= 0;
}

}  // namespace nearfield::cpu
