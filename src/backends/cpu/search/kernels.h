#pragma once

#include "algorithms/periodic/search.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/search/cell_passes.h"
#include "backends/cpu/search/image_select.h"
#include "backends/cpu/search/radius_search.h"
#include "backends/cpu/search/select.h"

namespace nearfield::cpu::NF_ISA {

inline Neighbors search_in_box(const Context& ctx, const RadiusSearchArgs& args) {
  if (!suits_cell_list(args)) return portable_search_kernels().periodic_radius_search(ctx, args);
  Executor exec(ctx);
  return with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    const CellListIndex<T> list(exec, args, problem, plan_bins<T, Executor>, SortByKey{});
    return search_image_rows<CellRows, 3>(exec, args, problem, list);
  });
}

inline void knn_in_box(const Context& ctx, const SelectArgs& args) {
  if (args.points.points.shape(-1) > 3) {
    portable_search_kernels().periodic_knn(ctx, args);
    return;
  }
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    const ImageTree<T, 3> index(exec, args, problem);
    index.boxes.report(exec);
    simd_select_images(exec, problem, index.view, FixedRows<T>::of(args));
    index.boxes.report(exec);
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
