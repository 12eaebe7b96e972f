#pragma once

#include "algorithms/search/radius_search.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/all_pairs.h"
#include "backends/cpu/search/passes.h"
#include "backends/cpu/search/wide_grid.h"
#include "backends/cpu/search/wide_rows.h"

namespace nearfield::cpu::NF_ISA {

template <class T>
Neighbors search_wide(Executor& exec, const RadiusSearchArgs& args,
                      const SearchProblem<T>& problem) {
  // Beyond about four axes, groups of queries get through the tree faster.
  constexpr double kMostCost = 640;
  if (pays_to_sort<Executor>(problem, problem.points)) {
    if (const auto grid = build_wide_grid(exec, args, problem, kMostCost)) {
      return search_rows<WideCellRows>(exec, args, problem, grid->view);
    }
  }
  return search_rows<WideRows>(exec, args, problem, build_wide_tree(exec, problem, args.tree).view);
}

template <class T>
Neighbors radius_search_of(const Context& ctx, const RadiusSearchArgs& args) {
  Executor exec(ctx);
  const auto problem = SearchProblem<T>::of(args);
  if (problem.is_wide()) return search_wide(exec, args, problem);
  // Putting a site into an index takes about as long as testing a dozen vectors of pairs.
  if (args.tree == nullptr && has_few_pairs(problem, 12 * kLanes<T>)) {
    const auto points = gather_sites(exec, problem.points);
    const auto queries = problem.self ? points : gather_sites(exec, problem.queries);
    return search_rows<SimdRows>(exec, args, problem, AllPairsView<T>{points.get(), queries.get()});
  }
  if (suits_grid(args)) {
    return search_rows<SimdRows>(exec, args, problem, build_grid(exec, problem).view);
  }
  return search_rows<SimdRows>(exec, args, problem, build_tree(exec, problem, args.tree).view);
}

inline Neighbors radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  const Tensor& points = args.points.points;
  return points.dtype() == float32 ? radius_search_of<float>(ctx, args)
                                   : radius_search_of<double>(ctx, args);
}

}  // namespace nearfield::cpu::NF_ISA
