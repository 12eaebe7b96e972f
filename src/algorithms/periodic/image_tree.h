#pragma once

// A tree over the wrapped points, which a query walks once for each cell that its ball touches.

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "algorithms/periodic/images.h"
#include "algorithms/search/tree.h"
#include "algorithms/wide/build.h"

namespace nearfield {

template <class T, int kDim>
struct ImageTreeView {
  using Query = ImageQuery<T, kDim>;
  using Shift = std::array<int32_t, kDim>;

  Wrapping<T, kDim> boxes;
  std::conditional_t<kDim == 3, TreeView<T>, WideView<T>> tree;
  const Shift* shifts;  ///< Of each point, as Wrapped has them.

  [[nodiscard]] NF_INLINE int32_t query_at(int64_t slot) const { return tree.queries[slot].index; }

  /// Calls `keep(image)` for the pairs in one cell. With `kNarrowing`, near ones tend to come
  /// first.
  template <bool kNarrowing, class Keep>
  NF_INLINE void visit(const Query& query, const Shift& cell, Keep keep) const {
    const auto moved = query.moved_to(cell);
    const auto propose = [&](int32_t index) {
      Image<T, kDim> image{0, index, moved.shift};
      if (query.measure(image, shifts[index])) keep(image);
    };
    if constexpr (kDim == 3) {
      visit_leaves<kNarrowing>(query, moved, propose);
    } else {
      tree.for_each_near(
          query.probe().cloud(), moved.position.data(), kNarrowing,
          [&](T distance, int32_t first) { return query.reaches(moved, distance, first); },
          [&](T /*distance*/, int32_t index) { propose(index); });
    }
  }

  /// As PartedView has it.
  template <class Visit>
  NF_INLINE void for_each_part(Query& query, Visit visit_part) const {
    if (query.can_match()) visit_part(*this);
  }

 private:
  template <bool kNarrowing, class Propose>
  NF_INLINE void visit_leaves(const Query& query, const Query::Moved& moved,
                              Propose propose) const {
    const Site<T> from{moved.position[0], moved.position[1], moved.position[2], 0};
    const auto reaches = [&](const Box<T>& box, Pair<T>& rank) {
      rank = {box.distance(tree.metric, from), box.first};
      return query.reaches(moved, rank.distance, box.first);
    };
    const auto visit_leaf = [&](Range leaf) {
      // Marking first lets the lanes of a GPU measure their few candidates together.
      const Site<T>* sites = tree.points + leaf.begin;
      const T limit = query.limit_from(moved);
      uint64_t near = 0;
      for (int i = 0; i < leaf.size(); ++i) {
        const Site<T> site = sites[i];
        const T distance =
            distance_of(tree.metric, site.x - from.x, site.y - from.y, site.z - from.z);
        near |= distance <= limit ? 1U << i : 0;
      }
      while (near != 0) propose(sites[pop_bit(near)].index);
    };
    if constexpr (kNarrowing) {
      tree.for_each_leaf_in_order(query.probe().cloud(), Sort::distance, reaches, visit_leaf);
    } else {
      Pair<T> unused;
      tree.for_each_leaf(
          query.probe().cloud(), [&](const Box<T>& box) { return reaches(box, unused); },
          visit_leaf);
    }
  }
};

/// Points `clouds` at the wrapped positions, and returns those. `shifts` is null for queries.
template <class T, int kDim, class Exec>
Scratch<T> wrap_positions(Exec& exec, const Wrapping<T, kDim>& boxes, Clouds<T>& clouds,
                          typename Lattice<T, kDim>::Shift* shifts) {
  auto memory = exec.template scratch<T>(clouds.dim * clouds.size);
  T* inside = memory.get();
  exec.for_each(
      "wrap_positions", clouds.size,
      [=] NF_HD(int64_t i) {
        const auto point =
            boxes.template survey<Exec>(clouds, static_cast<int32_t>(i), shifts != nullptr);
        for (int axis = 0; axis < kDim && axis < clouds.dim; ++axis) {
          inside[(clouds.dim * i) + axis] = point.usable ? point.inside[axis] : kNaN<T>;
        }
        if (shifts != nullptr) shifts[i] = point.shift;
      },
      30);
  clouds.coordinates = inside;
  return memory;
}

/// The points and queries of a search, wrapped into one cell.
template <class T, int kDim>
struct WrappedClouds {
  Boxes<T, kDim> boxes;
  Scratch<std::array<int32_t, kDim>> shifts;
  SearchProblem<T> wrapped;
  Scratch<T> points, queries;

  template <class Exec>
  WrappedClouds(Exec& exec, const SearchArgs& args, const SearchProblem<T>& problem,
                bool sharp_only = false)
      : boxes(exec, args.box.value_or(BoxArgs{}), problem.points, sharp_only),
        shifts(exec.template scratch<std::array<int32_t, kDim>>(problem.points.size)),
        wrapped(problem) {
    find_lattices(exec, boxes.view(), problem.points.num_clouds);
    survey_some(exec, boxes.view(), problem.points);
    points = wrap_positions(exec, boxes.view(), wrapped.points, shifts.get());
    queries = problem.self ? points : wrap_positions(exec, boxes.view(), wrapped.queries, nullptr);
    if (problem.self) wrapped.queries = wrapped.points;
  }
};

/// Owns the memory behind an ImageTreeView.
template <class T, int kDim>
struct ImageTree : WrappedClouds<T, kDim> {
  std::conditional_t<kDim == 3, Tree<T>, WideTree<T>> tree{};
  ImageTreeView<T, kDim> view{};

  template <class Exec, class Arrange = InCurveOrder>
  ImageTree(Exec& exec, WrappedClouds<T, kDim> clouds, TreeOrder order = TreeOrder::curve,
            Arrange arrange = {})
      : WrappedClouds<T, kDim>(std::move(clouds)) {
    if constexpr (kDim == 3) {
      tree = build_tree(exec, this->wrapped, nullptr, order, arrange);
      this->queries = nullptr;
    } else {
      // It goes on reading the wrapped queries.
      tree = build_wide_tree(exec, this->wrapped, nullptr, true);
    }
    this->points = nullptr;
    view = {this->boxes.view(), tree.view, this->shifts.get()};
  }
};

}  // namespace nearfield
