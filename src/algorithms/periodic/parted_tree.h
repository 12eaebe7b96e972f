#pragma once

// A search looks further than its radius, by what rounding may do to the farthest position. So that
// a few float32 atoms far outside the box slow down no other pairs, they get a tree of their own.

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "algorithms/periodic/image_tree.h"

namespace nearfield {

template <class T, int kDim>
struct PartedView {
  using Query = ImageQuery<T, kDim>;
  using Part = ImageTreeView<T, kDim>;

  Wrapping<T, kDim> boxes;  ///< Over all positions.
  /// The sharp points and then the blurred ones, or else all in one.
  std::array<Part, 2> parts;
  int num_parts;

  [[nodiscard]] NF_INLINE int32_t query_at(int64_t slot) const { return parts[0].query_at(slot); }

  /// Calls `visit(part)` for those that the query can match, with the bounds that hold there.
  template <class Visit>
  NF_INLINE void for_each_part(Query& query, Visit visit) const {
    NF_KEEP_LOOP
    for (int number = 0; number < num_parts; ++number) {
      const Part& part = parts[number];
      query.rely_on(part.boxes);
      if (!query.can_match()) continue;
      if (boxes.is_blurred(query.wrapped().shift)) query.rely_on(boxes);
      visit(part);
    }
  }

  /// Calls `keep(image)` for all pairs in range.
  template <class Keep>
  NF_INLINE void for_each_image(Query query, Keep keep) const {
    for_each_part(query, [&](const Part& part) {
      query.for_each_cell([&](const auto& cell) { part.template visit<false>(query, cell, keep); });
    });
  }
};

/// Takes the sharp points out of wrapped clouds.
template <class T, int kDim, class Exec>
void keep_blurred(Exec& exec, const WrappedClouds<T, kDim>& clouds) {
  const Wrapping<T, kDim> boxes = clouds.boxes.view();
  const auto* shifts = clouds.shifts.get();
  const int64_t dim = clouds.wrapped.points.dim;
  T* inside = clouds.points.get();
  exec.for_each("keep_blurred", clouds.wrapped.points.size, [=] NF_HD(int64_t i) {
    if (!boxes.is_blurred(shifts[i])) inside[i * dim] = kNaN<T>;
  });
}

/// Owns the memory behind a PartedView.
template <class T, int kDim>
struct PartedTree {
  std::optional<ImageTree<T, kDim>> sharp;
  ImageTree<T, kDim> rest;
  PartedView<T, kDim> view;

  /// Waits and throws for a fault, if the box is to be checked.
  template <class Exec>
  PartedTree(Exec& exec, const SearchArgs& args, const SearchProblem<T>& problem,
             WrappedClouds<T, kDim> all)
      : rest(exec, without_sharp(exec, args, problem, std::move(all))),
        view{rest.view.boxes, {sharp ? sharp->view : rest.view, rest.view}, sharp ? 2 : 1} {}

 private:
  template <class Exec>
  WrappedClouds<T, kDim> without_sharp(Exec& exec, const SearchArgs& args,
                                       const SearchProblem<T>& problem,
                                       WrappedClouds<T, kDim> all) {
    if (all.boxes.report(exec).is_mixed()) {
      sharp.emplace(exec, WrappedClouds<T, kDim>(exec, args, problem, true));
      keep_blurred(exec, all);
    }
    return all;
  }
};

}  // namespace nearfield
