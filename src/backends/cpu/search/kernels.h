#pragma once

#include "algorithms/periodic/search.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/search/cell_passes.h"
#include "backends/cpu/search/image_select.h"
#include "backends/cpu/search/radius_search.h"
#include "backends/cpu/search/select.h"
#include "backends/cpu/vector_executor.h"

namespace nearfield::cpu::NF_ISA {

/// The portable passes, compiled for this instruction set.
template <int kDim>
struct VectorImageRows : ImageRows<kDim> {
  template <class... Arguments>
  static void count(Executor& exec, const Arguments&... arguments) {
    VectorExecutor vectors(exec.context());
    ImageRows<kDim>::count(vectors, arguments...);
  }

  template <class... Arguments>
  static void fill(Executor& exec, const Arguments&... arguments) {
    VectorExecutor vectors(exec.context());
    ImageRows<kDim>::fill(vectors, arguments...);
  }
};

template <class T>
Neighbors search_in_wide_box(Executor& exec, const RadiusSearchArgs& args,
                             const SearchProblem<T>& problem) {
  const auto view_of = [](const WideGridView<T>& grid) { return VectorGrid<T>{grid}; };
  using Passes = VectorImageRows<kMaxBoxDim>;
  auto found = problem.points.dim == 4
                   ? search_images_in_cells<4, VectorImageRows<4>>(exec, args, problem, view_of)
                   : search_images_in_cells<kMaxBoxDim, Passes>(exec, args, problem, view_of);
  return found ? std::move(*found) : search_images<kMaxBoxDim, Passes>(exec, args, problem);
}

inline Neighbors search_in_box(const Context& ctx, const RadiusSearchArgs& args) {
  Executor exec(ctx);
  return with_coordinate_type(args.points, [&]<class T>(T) {
    auto problem = SearchProblem<T>::of(args);
    if (problem.is_wide()) return search_in_wide_box(exec, args, problem);
    if (const auto radius = radius_for_bins(exec, args, problem)) {
      problem.radius = *radius;
      const CellListIndex<T> list(exec, args, problem, plan_bins<T, Executor>, SortByKey{});
      if (auto found = search_cell_list<CellRows>(exec, args, problem, list)) return *found;
    }
    return basic_search_kernels().periodic_radius_search(ctx, args);
  });
}

template <int kDim, class T>
void select_in_box(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const ImageTree<T, kDim> index(exec, {exec, args, problem});
  if (index.boxes.report(exec).is_mixed()) {
    basic_search_kernels().periodic_knn(exec.context(), args);
    return;
  }
  simd_select_images(exec, problem, index.view, FixedRows<T>::of(args));
  index.boxes.report(exec);
}

inline void knn_in_box(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    problem.is_wide() ? select_in_box<kMaxBoxDim>(exec, args, problem)
                      : select_in_box<3>(exec, args, problem);
  });
}

inline void add_searches(SearchKernels& ops) {
  ops.radius_search = radius_search;
  ops.knn = knn;
  ops.ball_query = ball_query_by<Executor, SimdBalls>;
  ops.periodic_radius_search = search_in_box;
  ops.periodic_knn = knn_in_box;
}

}  // namespace nearfield::cpu::NF_ISA
