#pragma once

// As image_tree.h, on the cell list for more than three coordinates.

#include <array>
#include <cstdint>

#include "algorithms/periodic/images.h"
#include "algorithms/wide/grid.h"

namespace nearfield {

/// `Grid` is like WideGridView.
template <class T, int kDim, class Grid>
struct ImageGridView {
  using Shift = std::array<int32_t, kDim>;

  Wrapping<T, kDim> boxes;
  Grid grid;
  const Shift* shifts;

  [[nodiscard]] NF_INLINE int32_t query_at(int64_t slot) const { return grid.queries.order[slot]; }

  template <class Keep>
  NF_INLINE void for_each_image(const ImageQuery<T, kDim>& query, Keep keep) const {
    if (!query.can_match()) return;
    const bool is_given =
        boxes.bounds[query.cloud()].shifted == 0 && is_zero(query.wrapped().shift);
    query.for_each_cell([&](const Shift& cell) {
      const auto moved = query.moved_to(cell);
      // Then the grid has the caller's own coordinates, and their distance.
      const bool is_exact = is_given && is_zero(cell);
      grid.for_each_near(query.cloud(), moved.position.data(), 1, query.reach() + moved.slack,
                         [&](T distance, int32_t index) {
                           Image<T, kDim> image{distance, index, moved.shift};
                           if (is_exact ? query.problem().keeps(query.probe(), distance, index)
                                        : query.measure(image, shifts[index])) {
                             keep(image);
                           }
                         });
    });
  }
};

}  // namespace nearfield
