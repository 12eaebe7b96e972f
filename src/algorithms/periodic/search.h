#pragma once

// Searches in a periodic box, from the checks to the rows.

#include <cstdint>

#include "algorithms/periodic/cell_list.h"
#include "algorithms/periodic/rows.h"
#include "algorithms/search/radius_search.h"

namespace nearfield {

/// `index` is an ImageTree or a CellListIndex, whose findings are complete.
template <class Kernels, int kDim, class T, class Exec, class Index>
Neighbors search_image_rows(Exec& exec, const RadiusSearchArgs& args,
                            const SearchProblem<T>& problem, const Index& index) {
  const AllImages<T, kDim> pairs{problem, index.boxes.view(), index.boxes.report(exec).most_cells};
  return search_rows<Kernels>(exec, args, problem, index.view, pairs);
}

template <int kDim, class Kernels = ImageRows, class T, class Exec>
Neighbors search_images(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem) {
  const ImageTree<T, kDim> index(exec, args, problem);
  const Wrapping<T, kDim> boxes = index.boxes.view();
  exec.for_each(
      "inspect_reach", index.boxes.is_checked() ? problem.queries.size : 0,
      [=] NF_HD(int64_t query) {
        const ImageQuery<T, kDim> own(problem, boxes, static_cast<int32_t>(query));
        CellRange<kDim> cells;
        if (!own.can_match()) return;
        if (own.find_cells(own.reach(), cells)) {
          Exec::atomic_max(&boxes.findings->most_cells, cells.count());
        } else {
          Exec::atomic_max(&boxes.findings->too_many_cells, query + 1);
        }
      },
      50);
  return search_image_rows<Kernels, kDim>(exec, args, problem, index);
}

/// Waits for a kNN search if its box is to be checked.
template <class T, int kDim, class Exec>
void report_selection(Exec& exec, const Boxes<T, kDim>& boxes) {
  if (boxes.is_checked()) wait_unless_interrupted(exec.context());
  boxes.report(exec);
}

template <int kDim, class T, class Exec>
void select_images(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const ImageTree<T, kDim> index(exec, args, problem);
  index.boxes.report(exec);
  select_image_rows(exec, problem, index.view, FixedRows<T>::of(args));
  report_selection(exec, index.boxes);
}

template <class Exec>
Neighbors periodic_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  Exec exec(ctx);
  return with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    return problem.is_wide() ? search_images<kMaxBoxDim>(exec, args, problem)
                             : search_images<3>(exec, args, problem);
  });
}

template <class Exec>
void periodic_knn(const Context& ctx, const SelectArgs& args) {
  Exec exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    problem.is_wide() ? select_images<kMaxBoxDim>(exec, args, problem)
                      : select_images<3>(exec, args, problem);
  });
}

}  // namespace nearfield
