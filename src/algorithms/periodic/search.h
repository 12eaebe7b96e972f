#pragma once

// Searches in a periodic box: wraps the points, checks what only the device can see, and fills
// rows.

#include <array>
#include <cstdint>

#include "algorithms/periodic/rows.h"
#include "algorithms/search/radius_search.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {

struct BoxFindings {
  /// One more than the number of some box, point or query that is at fault, or zero.
  int64_t singular, far_point, far_query, too_many_cells;
  int64_t most_cells;  ///< In the reach of one query of a radius search.
};

/// Every query with every image of a point in its reach, as AllPairs offers them.
template <class T, int kDim>
struct AllImages {
  SearchProblem<T> problem;
  PeriodicView<T, kDim> view;
  int64_t images;

  [[nodiscard]] NF_INLINE bool keeps(int32_t query, int32_t point, int64_t image) const {
    return ImageWalk<T, kDim>(problem, view, query).keeps(point, image);
  }
};

/// Owns the memory behind a PeriodicView.
template <class T, int kDim>
class PeriodicIndex {
 public:
  template <class Exec>
  PeriodicIndex(Exec& exec, const BoxArgs& box, const SearchProblem<T>& problem)
      : checked_by_(box.checked_by) {
    const auto vectors = BoxVectors<T>::of(box.vectors);
    const int64_t num_clouds = problem.points.num_clouds;
    lattices_ = exec.template scratch<Lattice<T, kDim>>(vectors.count);
    bounds_ = exec.template scratch<WrapBounds>(num_clouds);
    findings_ = exec.template scratch<BoxFindings>(1);
    exec.zero(bounds_.get(), num_clouds * sizeof(WrapBounds));
    exec.zero(findings(), sizeof(BoxFindings));
    find_lattices(exec, vectors, box.periodic_axes);
    view_.lattices = lattices_.get();
    view_.num_lattices = vectors.count;
    view_.bounds = bounds_.get();

    SearchProblem<T> wrapped = problem;
    const auto points = wrap(exec, wrapped.points, bounds_.get(), &findings()->far_point);
    const auto queries =
        problem.self ? nullptr : wrap(exec, wrapped.queries, nullptr, &findings()->far_query);
    tree_ = build_tree(exec, wrapped, nullptr);
    view_.tree = tree_.view;
    view_.queries = tree_.view.queries;
  }

  [[nodiscard]] const PeriodicView<T, kDim>& view() const { return view_; }
  [[nodiscard]] BoxFindings* findings() const { return findings_.get(); }

  /// Waits and throws for a fault. Without checks, it finds nothing.
  template <class Exec>
  BoxFindings report(Exec& exec) const {
    if (checked_by_ == nullptr) return {};
    wait_unless_interrupted(exec.context());
    const BoxFindings found = exec.read(findings());
    const auto refuse = [&](int64_t finding, const char* name, const std::string& rule) {
      if (finding == 0) return;
      throw ValueError(text(checked_by_, ": ", name, " must ", rule, " at position ", finding - 1));
    };
    const std::string near = text("lie within ", Lattice<T, kDim>::kMaxCell,
                                  " cells of the box's origin, got one beyond");
    refuse(found.singular, "box", "be finite and not singular, got a bad one");
    refuse(found.far_point, "points", near);
    refuse(found.far_query, "queries", near);
    refuse(found.too_many_cells, "box",
           text("fit at most ", kMaxImageCells,
                " times into a query's reach, got more for the query"));
    return found;
  }

  // The next two are public because nvcc asks that of functions with device lambdas.

  template <class Exec>
  void find_lattices(Exec& exec, const BoxVectors<T>& vectors, uint32_t periodic_axes) const {
    Lattice<T, kDim>* lattices = lattices_.get();
    int64_t* singular = &findings()->singular;
    exec.for_each(
        "find_lattices", vectors.count,
        [=] NF_HD(int64_t i) {
          lattices[i] = Lattice<T, kDim>::of(vectors, i, periodic_axes);
          if (!lattices[i].usable) Exec::atomic_max(singular, i + 1);
        },
        300);
  }

  /// Points `clouds` at the first three coordinates of the wrapped positions, and returns those.
  template <class Exec>
  Scratch<T> wrap(Exec& exec, Clouds<T>& clouds, WrapBounds* bounds, int64_t* far) const {
    auto memory = exec.template scratch<T>(int64_t{3} * clouds.size);
    T* inside = memory.get();
    const PeriodicView<T, kDim> view = view_;
    find_extremes(
        exec, "wrap_points", clouds.size,
        [=] NF_HD(int64_t i) {
          const int64_t cloud = clouds.cloud_of(static_cast<int32_t>(i));
          const Lattice<T, kDim>& lattice = view.lattice(cloud);
          const Wrapped<T, kDim> point(lattice, clouds, static_cast<int32_t>(i));
          for (int axis = 0; axis < 3; ++axis) {
            inside[(3 * i) + axis] = point.usable ? point.inside[axis] : kNaN<T>;
          }
          if (point.finite && !point.usable) Exec::atomic_max(far, i + 1);
          if (!point.usable || bounds == nullptr) return;
          T stray = 0;
          for (const auto& dual : lattice.duals) {
            const T at = lattice.dot(point.inside, dual);
            stray = larger(larger(-at, at - 1), stray);
          }
          Exec::atomic_max(&bounds[cloud].magnitude,
                           static_cast<int64_t>(bits_of(point.magnitude)));
          Exec::atomic_max(&bounds[cloud].stray, static_cast<int64_t>(bits_of(stray)));
          Exec::atomic_max(&bounds[cloud].occupied, 1);
        },
        30);
    clouds.coordinates = inside;
    clouds.dim = 3;
    return memory;
  }

 private:
  const char* checked_by_;
  Scratch<Lattice<T, kDim>> lattices_;
  Scratch<WrapBounds> bounds_;
  Scratch<BoxFindings> findings_;
  Tree<T> tree_{};
  PeriodicView<T, kDim> view_{};
};

template <int kDim, class T, class Exec>
Neighbors search_images(Exec& exec, const RadiusSearchArgs& args, const BoxArgs& box,
                        const SearchProblem<T>& problem) {
  const PeriodicIndex<T, kDim> index(exec, box, problem);
  const PeriodicView<T, kDim> view = index.view();
  BoxFindings* findings = index.findings();
  find_extremes(
      exec, "inspect_reach", box.checked_by != nullptr ? problem.queries.size : 0,
      [=] NF_HD(int64_t query) {
        const ImageWalk<T, kDim> walk(problem, view, static_cast<int32_t>(query));
        typename ImageWalk<T, kDim>::Cells cells;
        if (!walk.can_match()) return;
        if (walk.find_cells(cells)) {
          Exec::atomic_max(&findings->most_cells, cells.count());
        } else {
          Exec::atomic_max(&findings->too_many_cells, query + 1);
        }
      },
      50);
  const AllImages<T, kDim> candidates{problem, view, index.report(exec).most_cells};
  refuse_huge_result(exec, args, candidates, ImageRows::quickly_counted(exec));
  return search_rows<ImageRows>(exec, args, problem, view);
}

template <int kDim, class T, class Exec>
void select_images(Exec& exec, const SelectArgs& args, const BoxArgs& box,
                   const SearchProblem<T>& problem) {
  const PeriodicIndex<T, kDim> index(exec, box, problem);
  index.report(exec);
  const PeriodicView<T, kDim> view = index.view();
  const auto rows = FixedRows<T>::of(args);
  int64_t* too_many = &index.findings()->too_many_cells;
  exec.for_each(
      "select_images", problem.queries.size,
      [=] NF_HD(int64_t slot) {
        allow_interruption();
        const int32_t query = view.queries[slot].index;
        if (!select_image_row(problem, view, rows, query)) Exec::atomic_max(too_many, query + 1);
      },
      5000);
  index.report(exec);
}

template <class Exec>
Neighbors periodic_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  Exec exec(ctx);
  const BoxArgs box = args.box.value_or(BoxArgs{});
  return with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    return problem.points.dim <= 3 ? search_images<3>(exec, args, box, problem)
                                   : search_images<kMaxBoxDim>(exec, args, box, problem);
  });
}

template <class Exec>
void periodic_knn(const Context& ctx, const SelectArgs& args) {
  Exec exec(ctx);
  const BoxArgs box = args.box.value_or(BoxArgs{});
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    problem.points.dim <= 3 ? select_images<3>(exec, args, box, problem)
                            : select_images<kMaxBoxDim>(exec, args, box, problem);
  });
}

}  // namespace nearfield
