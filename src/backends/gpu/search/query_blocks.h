#pragma once

#include "algorithms/search/problem.h"
#include "backends/gpu/block.h"

namespace nearfield::gpu {

/// Blocks of `warps` warps with `per_warp` queries each. At worst a query meets its whole cloud.
template <class T>
LaunchShape query_blocks(const SearchProblem<T>& problem, int per_warp, int warps) {
  const int queries = per_warp * warps;
  return {.blocks = blocks_for(problem.queries.size, queries),
          .threads = warps * kWarpSize,
          .block_steps = static_cast<double>(queries) * problem.points.largest_cloud() *
                         static_cast<double>(ceil_div(problem.points.dim, 3))};
}

}  // namespace nearfield::gpu
