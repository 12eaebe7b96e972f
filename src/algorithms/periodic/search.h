#pragma once

// Searches in a periodic box, from the checks to the rows.

#include <cstdint>
#include <optional>

#include "algorithms/periodic/cell_list.h"
#include "algorithms/periodic/image_grid.h"
#include "algorithms/periodic/parted_tree.h"
#include "algorithms/periodic/rows.h"
#include "algorithms/search/radius_search.h"

namespace nearfield {

template <class Kernels, int kDim, class T, class Exec, class View>
Neighbors search_image_rows(Exec& exec, const RadiusSearchArgs& args,
                            const SearchProblem<T>& problem, const BoxFindings& found,
                            const View& view) {
  return search_rows<Kernels>(exec, args, problem, view,
                              AllImages<T, kDim>{problem, view.boxes, found.most_cells});
}

/// Gives nothing if the points need a PartedTree.
template <class Kernels, class T, class Exec>
std::optional<Neighbors> search_cell_list(Exec& exec, const RadiusSearchArgs& args,
                                          const SearchProblem<T>& problem,
                                          const CellListIndex<T>& list) {
  const BoxFindings found = list.boxes.report(exec);
  if (found.is_mixed()) return {};
  return search_image_rows<Kernels, 3>(exec, args, problem, found, list.view);
}

/// Finds the most cells in the reach of a query.
template <class T, int kDim, class Exec>
void inspect_reach(Exec& exec, const SearchProblem<T>& problem, const Wrapping<T, kDim>& boxes) {
  exec.for_each(
      "inspect_reach", problem.queries.size,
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
}

template <int kDim, class T, class Exec>
WrappedClouds<T, kDim> wrap_for_radius(Exec& exec, const RadiusSearchArgs& args,
                                       const SearchProblem<T>& problem) {
  WrappedClouds<T, kDim> clouds(exec, args, problem);
  if (clouds.boxes.is_checked()) inspect_reach(exec, problem, clouds.boxes.view());
  return clouds;
}

template <int kDim, class Kernels = ImageRows<kDim>, class T, class Exec>
Neighbors search_images(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem) {
  const PartedTree<T, kDim> index(exec, args, problem, wrap_for_radius<kDim>(exec, args, problem));
  return search_image_rows<Kernels, kDim>(exec, args, problem, index.rest.boxes.report(exec),
                                          index.view);
}

/// For more than three coordinates. Gives nothing if the cell list does not suit them.
/// `view_of(grid)` is like WideGridView.
template <int kDim, class Kernels, class T, class Exec, class ViewOf>
std::optional<Neighbors> search_images_in_cells(Exec& exec, const RadiusSearchArgs& args,
                                                const SearchProblem<T>& problem, ViewOf view_of) {
  constexpr double kMostCost = 8192;
  if (!may_use_wide_grid<Exec>(args, problem)) return {};
  const auto clouds = wrap_for_radius<kDim>(exec, args, problem);
  const BoxFindings found = clouds.boxes.report(exec);
  if (found.is_mixed()) return {};
  const auto grid = build_wide_grid(exec, args, clouds.wrapped, kMostCost);
  if (!grid) return {};
  const ImageGridView<T, kDim, decltype(view_of(grid->view))> view{
      clouds.boxes.view(), view_of(grid->view), clouds.shifts.get()};
  return search_image_rows<Kernels, kDim>(exec, args, problem, found, view);
}

/// Waits for a kNN search if its box is to be checked.
template <class T, int kDim, class Exec>
void report_selection(Exec& exec, const Boxes<T, kDim>& boxes) {
  if (boxes.is_checked()) wait_unless_interrupted(exec.context());
  boxes.report(exec);
}

template <int kDim, class T, class Exec>
void select_images(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const PartedTree<T, kDim> index(exec, args, problem, {exec, args, problem});
  select_image_rows<kDim>(exec, problem, index.view, FixedRows<T>::of(args));
  report_selection(exec, index.rest.boxes);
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
