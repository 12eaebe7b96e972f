// All rounds of sampling in one cooperative launch.

#include "backends/gpu/sampling/rounds.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

/// `arrivals` counts each team's blocks at its barrier, from zero.
template <class T>
__global__ void __launch_bounds__(kRoundThreads)
    sample_rounds_kernel(const __grid_constant__ SampleProblem<T> problem,
                         const __grid_constant__ RoundMemory<T> memory, RoundPicks<T>* teams,
                         uint32_t* arrivals, int num_teams) {
  auto& shared = *dynamic_shared<typename Rounds<T>::Shared>();
  // The leaders are the first blocks, and so get a multiprocessor each.
  const auto team = static_cast<int>(blockIdx.x % num_teams);
  const auto member = static_cast<int>(blockIdx.x / num_teams);
  const auto team_size = static_cast<int>(gridDim.x / num_teams);
  uint32_t expected = 0;
  const auto meet = [&] {
    expected += team_size;
    __syncthreads();
    if (threadIdx.x == 0 && team_size > 1) {
      __threadfence();
      atomicAdd(arrivals + team, 1U);
      const volatile uint32_t& arrived = arrivals[team];
      while (static_cast<int32_t>(arrived - expected) < 0) __nanosleep(20);
      __threadfence();
    }
    __syncthreads();
  };

  RoundPicks<T>& round = teams[team];
  for (int64_t cloud = team; cloud < problem.num_jobs; cloud += num_teams) {
    Rounds<T> rounds(problem, memory, shared, cloud, member, team_size);
    const Box<T> own_box = rounds.begin();
    while (true) {
      meet();
      if (member == 0) rounds.pick(round);
      meet();
      const int32_t count = round.count;
      if (count == 0) break;
      rounds.apply(round, count, own_box);
    }
  }
}

}  // namespace

template <class T>
bool sample_in_teams(Executor& exec, const SampleProblem<T>& problem, const RoundMemory<T>& memory,
                     int64_t largest) {
  constexpr int kSharedBytes = sizeof(typename Rounds<T>::Shared);
  const int resident =
      exec.processors() *
      smaller(exec.resident_blocks(sample_rounds_kernel<T>, kRoundThreads, kSharedBytes), 2);
  // A ragged batch may be one large cloud and many small ones.
  const auto num_teams = static_cast<int>(smaller(smaller<int64_t>(problem.num_jobs, resident),
                                                  2 * ceil_div(problem.points.size, largest)));
  const auto team_size = static_cast<int>(
      smaller<int64_t>(resident / num_teams, ceil_div(largest, 2 * kRoundWarps * kChunkSize)));
  const auto teams = exec.scratch<RoundPicks<T>>(num_teams);
  const auto arrivals = exec.scratch<uint32_t>(num_teams);
  exec.zero(arrivals.get(), num_teams * sizeof(uint32_t));
  return exec.launch_together(
      "sample_rounds", sample_rounds_kernel<T>,
      {static_cast<unsigned>(num_teams * team_size), kRoundThreads, kSharedBytes}, problem, memory,
      teams.get(), arrivals.get(), num_teams);
}

template bool sample_in_teams(Executor&, const SampleProblem<float>&, const RoundMemory<float>&,
                              int64_t);
template bool sample_in_teams(Executor&, const SampleProblem<double>&, const RoundMemory<double>&,
                              int64_t);

}  // namespace nearfield::gpu
