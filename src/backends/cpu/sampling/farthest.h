#pragma once

#include <cstdint>

#include "backends/cpu/executor.h"
#include "backends/cpu/sampling/claim_list.h"
#include "backends/cpu/sampling/wide_claims.h"
#include "backends/cpu/vector_executor.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

struct CloudTasks {
  Tasks tasks;
  int64_t largest;  ///< The size of a cloud, which each thread needs room for.
};

template <class T>
CloudTasks plan_clouds(Executor& exec, const SampleProblem<T>& problem) {
  int64_t largest = 1;
  for (int64_t cloud = 0; cloud < problem.num_jobs; ++cloud) {
    largest = larger(problem.points.range_of(cloud).size(), largest);
  }
  // More threads would only wait for the largest cloud.
  return {exec.plan(problem.num_jobs, ceil_div(256, problem.row_size),
                    ceil_div(problem.points.size, largest)),
          largest};
}

template <class T>
void sample_wide_clouds(Executor& exec, const SampleProblem<T>& problem) {
  // Sorting costs about as much as this many passes over all points.
  constexpr int64_t kFewPicks = 10 * kLanes<T>;
  const SampledTree<T> tree(exec, problem.points, problem.row_size > kFewPicks);
  const CloudTasks plan = plan_clouds(exec, problem);
  const int64_t num_blocks = WideClaims<T>::num_blocks(plan.largest);
  const auto blocks =
      exec.scratch<typename WideClaims<T>::Block>(num_blocks * plan.tasks.num_workers);
  plan.tasks.run([&](int64_t begin, int64_t end, int worker) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      const auto job = problem.job(cloud);
      WideClaims<T> claims(tree.view, job.cloud, blocks.get() + (num_blocks * worker));
      pick_in_turn<Executor>(problem, job, claims);
    }
  });
}

template <class T>
void sample_clouds(VectorExecutor& exec, const SampleProblem<T>& problem) {
  using List = ClaimList<T>;
  // Sorting costs about as much as this many passes over all points.
  constexpr int64_t kFewPicks = 6 * kLanes<T>;
  const TreeOrder order = problem.row_size > kFewPicks ? TreeOrder::curve : TreeOrder::given;
  const auto sites = tree_sites(exec, problem.points, curves_for(exec, problem.points, order));
  const auto [tasks, largest] = plan_clouds(exec, problem);
  const int64_t num_leaves = List::num_leaves(largest);
  const int64_t num_groups = List::num_groups(largest);
  const auto leaves = exec.scratch<typename List::Leaf>(num_leaves * tasks.num_workers);
  const auto groups = exec.scratch<typename List::Group>(num_groups * tasks.num_workers);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      const auto job = problem.job(cloud);
      List claims(sites.get() + job.cloud.begin, job.cloud.size(),
                  leaves.get() + (num_leaves * worker), groups.get() + (num_groups * worker));
      pick_in_turn<Executor>(problem, job, claims);
    }
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA

namespace nearfield::cpu::NF_ISA {

inline void farthest_point_sample(const Context& ctx, const SampleArgs& args,
                                  const TensorView& out) {
  VectorExecutor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SampleProblem<T>::of(args, out);
    problem.points.dim > 3 ? sample_wide_clouds(exec, problem) : sample_clouds(exec, problem);
  });
}

}  // namespace nearfield::cpu::NF_ISA
