#pragma once

// Geometric features on the tuned searches. A query's pairs never leave its thread's buffer.

#include <algorithm>
#include <array>
#include <cstdint>

#include "algorithms/features/shapes.h"
#include "algorithms/search/radius_search.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/features/cylinders.h"
#include "backends/cpu/search/passes.h"
#include "backends/cpu/search/tree_select.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
void simd_moments_of_nearest(Executor& exec, const FeatureArgs& args,
                             const SearchProblem<T>& problem, Moments<T>* moments) {
  const Tree<T> tree = build_tree(exec, problem, args.tree);
  FixedRows<T> rows{};
  rows.sort = Sort::distance;
  rows.k = args.k;
  const Tasks tasks = exec.plan(problem.queries.size, clamped<int64_t>(8192 / rows.k, 8, 256));
  const typename Selector<T>::Buffers buffers(exec, problem, rows, tasks.num_workers);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    TreeSelector<T, true> search(problem, tree.view, rows, buffers.get(rows, worker));
    const auto describe = [&](int64_t slot) {
      const Site<T>& query = tree.view.queries[slot];
      prefetch(moments + query.index, sizeof(Moments<T>), sizeof(Moments<T>));
      const Selector<T>& found = search.find(problem.probe(query));
      moments[query.index] =
          moments_of_row(problem.points.coordinates, query, found.indices(), found.size());
    };
    search.for_slots({.begin = begin, .end = end}, [](const Site<T>&) { return true; }, describe);
  });
}

/// Adds the candidates that the probe keeps. The others count as an offset of zero.
template <class T>
void add_candidates(const Candidates<T>& block, const Probe<T>& probe, Moments<T>& moments) {
  const Vec<T> limit = broadcast(probe.cutoff.limit);
  const Vec<T> never = broadcast(kNaN<T>);
  std::array<Vec<T>, kNumSums> sums{};
  Vec<T> farthest{};
  int32_t count = 0;
  for (int64_t at = 0; at < block.size; at += kLanes<T>) {
    Vec<T> x = load(block.x + at) - probe.site.x;
    Vec<T> y = load(block.y + at) - probe.site.y;
    Vec<T> z = load(block.z + at) - probe.site.z;
    const Vec<LaneInt<T>> index = load(block.index + at);
    const Vec<LaneInt<T>> outside = (index - probe.begin) | (probe.cutoff.end - 1 - index);
    const Vec<T> distance = outside < 0 ? never : distances_of<T>(Metric::l2, x, y, z);
    count += count_lanes(at_most(distance, limit));
    x = distance <= limit ? x : Vec<T>{};
    y = distance <= limit ? y : Vec<T>{};
    z = distance <= limit ? z : Vec<T>{};
    farthest = lane_max(farthest, distance <= limit ? distance : Vec<T>{});
    const std::array<Vec<T>, kNumSums> terms{x, y, z, x * x, y * y, z * z, x * y, x * z, y * z};
    NF_UNROLL
    for (int i = 0; i < kNumSums; ++i) sums[i] += terms[i];
  }
  NF_UNROLL
  for (int i = 0; i < kNumSums; ++i) moments.sums[i] += sum_of_lanes<T>(sums[i]);
  moments.farthest = larger<T>(moments.farthest, max_in_all_lanes<T>(farthest)[0]);
  moments.count += count;
}

template <class T, class View>
void simd_moments_in_radius(Executor& exec, const SearchProblem<T>& problem, const View& index,
                            Moments<T>* moments) {
  GroupLoop<T>(exec, problem).run(index, [&](const Group<T>& group, Candidates<T> block, int) {
    // Scanners write lost returns as one point, over and over.
    const auto repeats = [&group](int i) {
      const Probe<T>& probe = group.probes[i];
      const Probe<T>& last = group.probes[larger(i - 1, 0)];
      return i > 0 && probe.site.x == last.site.x && probe.site.y == last.site.y &&
             probe.site.z == last.site.z && probe.begin == last.begin &&
             probe.cutoff.end == last.cutoff.end;
    };
    std::array<Moments<T>, kMaxGroup> found;
    std::fill_n(found.begin(), group.size, Moments<T>{});
    gather(problem, index, group, block, [&](const Candidates<T>& candidates, bool) {
      for (int i = 0; i < group.size; ++i) {
        if (repeats(i)) {
          found[i] = found[i - 1];
        } else {
          add_candidates(candidates, group.probes[i], found[i]);
        }
      }
    });
    for (int i = 0; i < group.size; ++i) moments[group.probes[i].site.index] = found[i];
  });
}

template <class T>
void simd_features_of(Executor& exec, const FeatureArgs& args) {
  const auto problem = SearchProblem<T>::of(args);
  const auto moments = exec.scratch<Moments<T>>(problem.queries.size);
  if (args.k > 0) {
    simd_moments_of_nearest(exec, args, problem, moments.get());
  } else if (suits_grid(args)) {
    simd_moments_in_radius(exec, problem, build_grid(exec, problem).view, moments.get());
  } else {
    simd_moments_in_radius(exec, problem, build_tree(exec, problem, args.tree).view, moments.get());
  }
  // Several vectors at a time hide the latency of each rotation's roots.
  constexpr int kCount = 32;
  const Shapes<T> shapes(args, moments.get());
  exec.for_blocks(problem.queries.size, int64_t{64} * kCount, [&](int64_t begin, int64_t end, int) {
    for (int64_t first = begin; first < end; first += kCount) {
      shapes.template describe<kCount>(first);
    }
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA

namespace nearfield::cpu::NF_ISA {

inline void geometric_features(const Context& ctx, const FeatureArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) { simd_features_of<T>(exec, args); });
}

inline void add_features(SearchKernels& ops) {
  ops.geometric_features = geometric_features;
  ops.m3c2 = m3c2_by<Executor, SimdCylinders>;
}

}  // namespace nearfield::cpu::NF_ISA
