#pragma once

#include "algorithms/search/problem.h"
#include "backends/gpu/block.h"

namespace nearfield::gpu {

/// Blocks of `warps` warps with `per_warp` queries each. At worst a query meets its whole cloud, or
/// `most_met` points of it.
template <class T>
LaunchShape query_blocks(const SearchProblem<T>& problem, int per_warp, int warps,
                         int64_t most_met = kLargest<int32_t>) {
  const int queries = per_warp * warps;
  return {.blocks = blocks_for(problem.queries.size, queries),
          .threads = warps * kWarpSize,
          .block_steps = static_cast<double>(queries) *
                         smaller<int64_t>(problem.points.largest_cloud(), most_met) *
                         static_cast<double>(ceil_div(problem.points.dim, 3))};
}

}  // namespace nearfield::gpu
