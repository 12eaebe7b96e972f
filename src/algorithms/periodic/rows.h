#pragma once

// The rows of periodic searches, with one query per work item.

#include <cstdint>

#include "algorithms/periodic/image_tree.h"
#include "algorithms/search/heap.h"
#include "algorithms/search/select.h"

namespace nearfield {

/// As StoredRow, with the shifts.
template <class T, int kDim>
struct ImageRow {
  using Item = Image<T, kDim>;

  const SearchProblem<T>* problem;
  const Lattice<T, kDim>* lattice;
  const Rows<T>* rows;
  Range slots;
  int32_t query;
  int32_t index_base;
  Sort order;

  NF_INLINE static ImageRow of(const SearchProblem<T>& problem, const Wrapping<T, kDim>& boxes,
                               const Rows<T>& rows, const Probe<T>& probe, Range slots) {
    return {.problem = &problem,
            .lattice = &boxes.lattice(problem.queries.cloud_of(probe.site.index)),
            .rows = &rows,
            .slots = slots,
            .query = probe.site.index,
            .index_base = rows.index_base(probe),
            .order = rows.sort};
  }

  [[nodiscard]] NF_INLINE Item get(int64_t at) const {
    at += slots.begin;
    const int64_t dim = problem->points.dim;
    Item image{0, static_cast<int32_t>(rows->indices.get(at)) + index_base, {}};
    for (int axis = 0; axis < kDim && axis < dim; ++axis) {
      image.shift[axis] = rows->shifts[(at * dim) + axis];
    }
    image.distance = rows->distances != nullptr ? rows->distances[at]
                                                : measure(*problem, *lattice, query, image);
    return image;
  }

  NF_OUTLINE static T measure(const SearchProblem<T>& problem, const Lattice<T, kDim>& lattice,
                              int32_t query, Item image) {
    bool zero = false;
    return image_distance(problem, lattice, problem.queries.row(query), image, zero);
  }

  NF_INLINE void set(int64_t at, const Item& image) const {
    at += slots.begin;
    const int64_t dim = problem->points.dim;
    rows->indices.set(at, image.index - index_base);
    if (kDim % 4 == 0 && dim == kDim && reinterpret_cast<uintptr_t>(rows->shifts) % 16 == 0) {
      // A GPU's lanes write to different rows, and wait for each store in turn.
      struct alignas(kDim % 4 == 0 ? 16 : 4) Whole {
        std::array<int32_t, kDim> shift;
      };
      reinterpret_cast<Whole*>(rows->shifts)[at] = {image.shift};
    } else {
      for (int axis = 0; axis < kDim && axis < dim; ++axis)
        rows->shifts[(at * dim) + axis] = image.shift[axis];
    }
    if (rows->distances != nullptr) rows->distances[at] = image.distance;
  }

  [[nodiscard]] NF_INLINE bool before(const Item& a, const Item& b) const {
    return comes_before(order, a, b);
  }

  /// For a row of kNN that holds `size` pairs.
  NF_INLINE void pad(int64_t size) const {
    for (int64_t at = size; at < slots.size(); ++at) set(at, {kInfinity<T>, index_base - 1, {}});
  }
};

/// `View` has the `for_each_image` of PartedView.
template <int kDim, class T, class View>
NF_HD void fill_image_row(const SearchProblem<T>& problem, const View& view, const Rows<T>& rows,
                          int32_t query) {
  const int64_t slots = rows.slots(query).size();
  const int64_t found = rows.counts[query];
  if (slots == 0) return;
  const ImageQuery<T, kDim> own(problem, view.boxes, query);
  auto row = ImageRow<T, kDim>::of(problem, view.boxes, rows, own.probe(), rows.slots(query));
  row.order = Sort::distance;

  // In index order, a row that the capacity cuts is the start of the row that the cap leaves. The
  // last pair under the cap is then found first, by as many rounds as the slots make necessary.
  int64_t unranked =
      rows.sort == Sort::index && found > rows.max_neighbors ? rows.max_neighbors : 0;
  Image<T, kDim> last{-1, 0, {}};
  while (true) {
    const bool final_round = unranked == 0;
    const bool up_to_last = final_round && last.distance >= 0;
    const int64_t wanted = final_round ? slots : smaller(unranked, slots);
    if (final_round && rows.sort == Sort::index) row.order = Sort::index;
    int64_t size = 0;
    view.for_each_image(own, [&](const Image<T, kDim>& image) {
      if (found > slots) {
        if (comes_before(Sort::distance, last, image) != up_to_last)
          keep_first(row, image, size, wanted);
      } else if (size < slots) {
        row.set(size++, image);
      }
    });
    if (final_round) break;
    last = row.get(0);
    unranked -= wanted;
  }
  finish_row(row, slots);
}

/// The two passes of a radius search, as PortableRows offers them.
template <int kDim>
struct ImageRows {
  static double quickly_counted(const ExecutorBase& /*exec*/) { return 0x1p25; }

  template <class Exec, class T, class View>
  static void count(Exec& exec, const SearchProblem<T>& problem, const View& view,
                    int64_t* counts) {
    exec.for_each(
        "count_images", problem.queries.size,
        [=] NF_HD(int64_t slot) {
          allow_interruption();
          const int32_t query = view.query_at(slot);
          int64_t found = 0;
          view.for_each_image(ImageQuery<T, kDim>(problem, view.boxes, query),
                              [&](const Image<T, kDim>&) { ++found; });
          counts[query] = found;
        },
        3000);
  }

  template <class Exec, class T, class View>
  static void fill(Exec& exec, const SearchProblem<T>& problem, const View& view,
                   const Rows<T>& rows) {
    exec.for_each(
        "fill_images", problem.queries.size,
        [=] NF_HD(int64_t slot) {
          allow_interruption();
          fill_image_row<kDim>(problem, view, rows, view.query_at(slot));
        },
        3000);
  }
};

/// Returns whether the cells were few enough. If not, the row stays empty.
template <int kDim, class T, class View>
NF_HD bool select_image_row(const SearchProblem<T>& problem, const View& view,
                            const FixedRows<T>& rows, int32_t query) {
  ImageQuery<T, kDim> own(problem, view.boxes, query);
  const auto row = ImageRow<T, kDim>::of(problem, view.boxes, rows, own.probe(), rows.slots(query));
  int64_t size = 0;
  bool few = true;
  view.for_each_part(own, [&](const ImageTreeView<T, kDim>& part) {
    few = few && own.for_each_cell_outwards([&](const auto& cell) {
      part.template visit<true>(own, cell, [&](const Image<T, kDim>& image) {
        if (!keep_first(row, image, size, rows.k)) return;
        const Image<T, kDim> last = row.get(0);
        own.narrow(last.distance, last.index);
      });
    });
  });
  if (!few) size = 0;
  finish_row(row, size);
  row.pad(size);
  return few;
}

/// Fills the rows of a kNN search: those whose flag is set, or all without flags.
template <int kDim, class T, class Exec, class View>
void select_image_rows(Exec& exec, const SearchProblem<T>& problem, const View& view,
                       const FixedRows<T>& rows, const uint8_t* by_slot = nullptr) {
  exec.for_each(
      "select_images", problem.queries.size,
      [=] NF_HD(int64_t slot) {
        if (by_slot != nullptr && by_slot[slot] == 0) return;
        allow_interruption();
        const int32_t query = view.query_at(slot);
        if (!select_image_row<kDim>(problem, view, rows, query)) {
          Exec::atomic_max(&view.boxes.findings->too_many_cells, query + 1);
        }
      },
      5000);
}

}  // namespace nearfield
