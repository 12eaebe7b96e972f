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

template <class T>
std::optional<Grid<T>> build_small_grid(Executor& exec, const SearchProblem<T>& problem);

/// Returns whether it ran.
template <class T>
bool sample_in_teams(Executor& exec, const SampleProblem<T>& problem, const RoundMemory<T>& memory,
                     int64_t largest);

}  // namespace nearfield::gpu
