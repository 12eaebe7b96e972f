#include <bit>

#include "algorithms/search/tree.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/sampling/steps.h"
#include "backends/gpu/sampling/wide.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

/// Returns whether clouds of that size fit.
template <int kHeld, class T>
bool sample_small(Executor& exec, const SampleProblem<T>& problem, int64_t largest,
                  int most_threads) {
  const auto threads = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(larger<int64_t>(ceil_div(largest, kHeld), kWarpSize)));
  const int64_t bytes = threads * kHeld * sizeof(Site<T>);
  if (threads > most_threads || bytes + 2048 > exec.most_shared_bytes()) return false;
  const auto pairs = static_cast<double>(threads * kHeld * smaller(problem.row_size, largest));
  exec.launch("sample_small", kernel<sample_small_kernel<T, kHeld>>(),
              {static_cast<unsigned>(problem.num_jobs), static_cast<int>(threads),
               static_cast<int>(bytes), pairs},
              problem);
  return true;
}

template <class T>
void sample_in_rounds(Executor& exec, const SampleProblem<T>& problem, int64_t largest) {
  const auto sites = tree_sites(exec, problem.points, curves_through(exec, problem.points));
  const int64_t num_chunks =
      RoundMemory<T>::first_chunk(problem.points.size, problem.points.num_clouds);
  const auto distances = exec.scratch<LaneDistances<T>>(num_chunks * kWarpSize);
  const auto boxes = exec.scratch<Box<T>>(num_chunks);
  const auto claims = exec.scratch<Claim<T>>(num_chunks);
  const RoundMemory<T> memory{sites.get(), distances.get(), boxes.get(), claims.get()};
  if constexpr (kBlocksCanWait) {
    if (sample_in_teams(exec, problem, memory, largest)) return;
  }
  if (problem.points.splits != nullptr) sample_small<4>(exec, problem, kMemberPoints, 256);
  sample_in_steps(exec, problem, memory, largest);
}

template <class T>
void sample_wide(Executor& exec, const SampleProblem<T>& problem, int64_t largest) {
  // A step here reads memory, and takes as long as eight that do not.
  const double pick_steps =
      8.0 * static_cast<double>(larger<int64_t>(largest, 1) * problem.points.dim);
  const int64_t most = clamped<int64_t>(largest, 1, problem.row_size);
  // Sorting takes about as long as so many steps.
  const bool prunes = largest > 2048 && pick_steps * static_cast<double>(most) > 1e8;
  const SampledTree<T> tree(exec, problem.points, prunes);
  const auto num_nodes = [&](int level) {
    return WideShape::nodes_over(Range{0, problem.points.size}, level).end +
           problem.points.num_clouds;
  };
  const auto distances = exec.scratch<T>(problem.points.size);
  const auto leaves = exec.scratch<Claim<T>>(num_nodes(0));
  const auto groups = exec.scratch<Claim<T>>(num_nodes(1));
  const auto reached = exec.scratch<typename WideSampling<T>::Reached>(num_nodes(1));
  const WideSampling<T> sampling{problem,      tree.view,    distances.get(),
                                 leaves.get(), groups.get(), reached.get()};
  const double at_once =
      clamped(std::floor(exec.most_block_steps() / pick_steps), 1.0, static_cast<double>(most));
  for (Range picks; picks.end < most;) {
    picks = {picks.end, picks.end + static_cast<int64_t>(at_once)};
    exec.launch(
        "sample_wide", kernel<sample_wide_kernel<T>>(),
        {static_cast<unsigned>(problem.num_jobs), Executor::kMostThreads, 0, at_once * pick_steps},
        sampling, picks);
  }
}

}  // namespace

void tuned_farthest_point_sample(const Context& ctx, const SampleArgs& args,
                                 const TensorView& out) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SampleProblem<T>::of(args, out);
    const int64_t largest = args.largest_cloud;
    if (problem.points.dim > 3) return sample_wide(exec, problem, largest);
    if (sample_small<4>(exec, problem, largest, 256) ||
        sample_small<8>(exec, problem, largest, 512) ||
        sample_small<64 / sizeof(T)>(exec, problem, largest, 512)) {
      return;
    }
    if constexpr (kBlocksCanWait) {
      // Rounds cost more for each pick, and waves for each call and each point.
      const int64_t many_picks = 1700 + (problem.points.size / (4 * exec.processors()));
      if (smaller(problem.row_size, largest) > many_picks && sample_in_waves(exec, problem)) return;
    }
    sample_in_rounds(exec, problem, largest);
  });
}

}  // namespace nearfield::gpu
