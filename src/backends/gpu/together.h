#pragma once

// Steps that go faster in one launch whose blocks wait for each other. Only CUDA can do that, and
// only if all blocks fit on the device at once, so each step may decline.

#include <optional>

#include "algorithms/sampling/problem.h"
#include "algorithms/search/grid.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

template <class T>
struct RoundMemory;

#ifdef __CUDACC__
inline constexpr bool kBlocksCanWait = true;
#else
inline constexpr bool kBlocksCanWait = false;
#endif

/// As `sort_by_bucket`, with the starts.
template <class Places>
std::optional<Buckets> sort_few_by_bucket(Executor& exec, const Places& places);

/// As SortByKey.
struct QuickestSort {
  template <class Places>
  Buckets operator()(Executor& exec, const Places& places, bool with_starts) const {
    if constexpr (kBlocksCanWait) {
      if (const auto sorted = sort_few_by_bucket(exec, places)) return *sorted;
    }
    return sort_by_bucket(exec, places, with_starts);
  }
};

template <class T>
Grid<T> build_grid_quickly(Executor& exec, const SearchProblem<T>& problem) {
  // The sites, and the keys, order and table with their second copies.
  const int64_t num_sites =
      int64_t{problem.points.size} + (problem.self ? 0 : problem.queries.size);
  exec.reserve((num_sites * int64_t{sizeof(Site<T>) + 28}) + (32 << 10));
  return build_grid(exec, problem, QuickestSort{});
}

/// These two return whether they ran.
template <class T>
bool sample_in_teams(Executor& exec, const SampleProblem<T>& problem, const RoundMemory<T>& memory,
                     int64_t largest);

template <class T>
bool sample_in_waves(Executor& exec, const SampleProblem<T>& problem);

}  // namespace nearfield::gpu
