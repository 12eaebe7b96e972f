#pragma once

// Searches in a periodic box, from the checks to the rows.

#include <cstdint>
#include <optional>

#include "algorithms/periodic/cell_list.h"
#include "algorithms/periodic/image_grid.h"
#include "algorithms/periodic/rows.h"
#include "algorithms/search/radius_search.h"

namespace nearfield {

/// The findings of the boxes are complete.
template <class Kernels, int kDim, class T, class Exec, class View>
Neighbors search_image_rows(Exec& exec, const RadiusSearchArgs& args,
                            const SearchProblem<T>& problem, const Boxes<T, kDim>& boxes,
                            const View& view) {
  const AllImages<T, kDim> pairs{problem, boxes.view(), boxes.report(exec).most_cells};
  return search_rows<Kernels>(exec, args, problem, view, pairs);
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
  const ImageTree<T, kDim> index(exec, wrap_for_radius<kDim>(exec, args, problem));
  return search_image_rows<Kernels>(exec, args, problem, index.boxes, index.view);
}

/// For more than three coordinates. Gives nothing if the cell list does not suit them.
/// `view_of(grid)` is like WideGridView.
template <int kDim, class Kernels, class T, class Exec, class ViewOf>
std::optional<Neighbors> search_images_in_cells(Exec& exec, const RadiusSearchArgs& args,
                                                const SearchProblem<T>& problem, ViewOf view_of) {
  constexpr double kMostCost = 8192;
  if (!may_use_wide_grid<Exec>(args, problem)) return {};
  const auto clouds = wrap_for_radius<kDim>(exec, args, problem);
  const auto grid = build_wide_grid(exec, args, clouds.wrapped, kMostCost);
  if (!grid) return {};
  const ImageGridView<T, kDim, decltype(view_of(grid->view))> view{
      clouds.boxes.view(), view_of(grid->view), clouds.shifts.get()};
  return search_image_rows<Kernels>(exec, args, problem, clouds.boxes, view);
}

/// Waits for a kNN search if its box is to be checked.
template <class T, int kDim, class Exec>
void report_selection(Exec& exec, const Boxes<T, kDim>& boxes) {
  if (boxes.is_checked()) wait_unless_interrupted(exec.context());
  boxes.report(exec);
}

template <int kDim, class T, class Exec>
void select_images(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const ImageTree<T, kDim> index(exec, {exec, args, problem});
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
