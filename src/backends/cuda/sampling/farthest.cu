#include <bit>

#include "algorithms/search/tree.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/sampling/rounds.cuh"

namespace nearfield::gpu {
namespace {

/// Returns whether the clouds fit.
template <int kHeld, class T>
bool sample_small(Executor& exec, const SampleProblem<T>& problem, int64_t largest,
                  int most_threads) {
  const auto threads = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(larger<int64_t>(ceil_div(largest, kHeld), kWarpSize)));
  const int64_t bytes = threads * kHeld * sizeof(Site<T>);
  if (threads > most_threads ||
      bytes + 2048 > exec.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
    return false;
  }
  exec.launch(
      "sample_small", sample_small_kernel<T, kHeld>,
      {static_cast<unsigned>(problem.num_jobs), static_cast<int>(threads), static_cast<int>(bytes)},
      problem);
  return true;
}

/// Returns whether the device could run it.
template <class T>
bool sample_in_rounds(Executor& exec, const SampleProblem<T>& problem, int64_t largest) {
  constexpr int kSharedBytes = sizeof(typename Rounds<T>::Shared);
  const auto sites = tree_sites(exec, problem.points, TreeOrder::curve);
  const int resident =
      exec.attribute(cudaDevAttrMultiProcessorCount) *
      smaller(exec.resident_blocks(sample_rounds_kernel<T>, kRoundThreads, kSharedBytes), 2);
  // A ragged batch may be one large cloud and many small ones.
  const auto num_teams = static_cast<int>(smaller(smaller<int64_t>(problem.num_jobs, resident),
                                                  2 * ceil_div(problem.points.size, largest)));
  const auto team_size = static_cast<int>(
      smaller<int64_t>(resident / num_teams, ceil_div(largest, 2 * kRoundWarps * kChunkSize)));
  const int64_t num_chunks =
      RoundMemory<T>::first_chunk(problem.points.size, problem.points.num_clouds);
  const auto distances = exec.scratch<LaneDistances<T>>(num_chunks * kWarpSize);
  const auto boxes = exec.scratch<Box<T>>(num_chunks);
  const auto claims = exec.scratch<Claim<T>>(num_chunks);
  const auto teams = exec.scratch<RoundPicks<T>>(num_teams);
  const auto arrivals = exec.scratch<uint32_t>(num_teams);
  exec.zero(arrivals.get(), num_teams * sizeof(uint32_t));
  const RoundMemory<T> memory{sites.get(), distances.get(), boxes.get(), claims.get(),
                              teams.get(), arrivals.get(),  num_teams};
  return exec.launch_together(
      "sample_rounds", sample_rounds_kernel<T>,
      {static_cast<unsigned>(num_teams * team_size), kRoundThreads, kSharedBytes}, problem, memory);
}

template <class T>
bool sample(Executor& exec, const SampleProblem<T>& problem, int64_t largest) {
  if (problem.points.dim > 3) {
    const auto distances = exec.scratch<T>(problem.points.size);
    exec.launch("sample_wide", sample_wide_kernel<T>,
                {static_cast<unsigned>(problem.num_jobs), 1024}, problem, distances.get());
    return true;
  }
  return sample_small<4>(exec, problem, largest, 256) ||
         sample_small<8>(exec, problem, largest, 512) ||
         sample_small<64 / sizeof(T)>(exec, problem, largest, 512) ||
         sample_in_rounds(exec, problem, largest);
}

}  // namespace

void tuned_farthest_point_sample(const Context& ctx, const SampleArgs& args,
                                 const TensorView& out) {
  Executor exec(ctx);
  const bool done = with_coordinate_type(args.points, [&]<class T>(T) {
    return sample(exec, SampleProblem<T>::of(args, out), args.largest_cloud);
  });
  if (!done) portable_table().farthest_point_sample(ctx, args, out);
}

}  // namespace nearfield::gpu
