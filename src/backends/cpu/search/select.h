#pragma once

#include <algorithm>

#include "algorithms/search/ball_query.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/sieve.h"
#include "backends/cpu/search/tiles.h"
#include "backends/cpu/search/tree_select.h"
#include "backends/cpu/search/wide_rows.h"

namespace nearfield::cpu::NF_ISA {

template <class T>
void simd_select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  problem.is_wide() ? select_in_wide_tree(exec, args, problem)
                    : simd_select_by_tree(exec, args, problem);
}

inline void knn(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { simd_select(exec, args, SearchProblem<T>::of(args)); });
}

struct SimdBalls {
  static constexpr TreeCosts kTreeCosts{.per_call = 0,
                                        .per_point = int64_t{32} * kLanes<float>,
                                        .per_query = int64_t{400} * kLanes<float>};

  template <class T>
  static void scan(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   ScanBudget budget) {
    if (budget.points == ScanBudget::kUnlimited && Slabs<T>::suit(problem)) {
      sieve_balls(exec, problem, rows);
    } else {
      simd_scan_balls(exec, problem, rows, budget);
    }
  }

  template <class T>
  static void select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
    const int64_t* scanned = data_or_null<int64_t>(args.counts);
    if (std::count(scanned, scanned + problem.queries.size, FixedRows<T>::kUnfinished) == 0) return;
    simd_select(exec, args, problem);
  }
};

}  // namespace nearfield::cpu::NF_ISA
