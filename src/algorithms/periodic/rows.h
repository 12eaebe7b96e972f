#pragma once

// The rows of periodic searches, with one query per work item.

#include <cstdint>

#include "algorithms/periodic/images.h"
#include "algorithms/search/heap.h"
#include "algorithms/search/select.h"

namespace nearfield {

/// A row of the result, before any root is taken, as heap.h works on it.
template <class T, int kDim>
struct ImageRow {
  using Item = Image<T, kDim>;

  const ImageWalk<T, kDim>* walk;
  const Rows<T>* rows;
  int64_t begin;
  int64_t dim;
  Sort order;

  [[nodiscard]] NF_INLINE Item get(int64_t at) const {
    at += begin;
    Item image{
        0, static_cast<int32_t>(rows->indices.get(at)) + rows->index_base(walk->probe()), {}};
    for (int axis = 0; axis < kDim && axis < dim; ++axis) {
      image.shift[axis] = rows->shifts[(at * dim) + axis];
    }
    image.distance = rows->distances != nullptr ? rows->distances[at] : measure(*walk, image);
    return image;
  }

  NF_OUTLINE static T measure(const ImageWalk<T, kDim>& walk, Item image) {
    bool zero = false;
    return walk.distance(image.index, image.shift, zero);
  }

  NF_INLINE void set(int64_t at, const Item& image) const {
    at += begin;
    rows->indices.set(at, image.index - rows->index_base(walk->probe()));
    for (int axis = 0; axis < kDim && axis < dim; ++axis) {
      rows->shifts[(at * dim) + axis] = image.shift[axis];
    }
    if (rows->distances != nullptr) rows->distances[at] = image.distance;
  }

  [[nodiscard]] NF_INLINE bool before(const Item& a, const Item& b) const {
    return comes_before(order, a, b);
  }

  /// Sorts if the rows ask for it, and takes the roots.
  NF_HD void finish(int64_t size) {
    order = rows->sort;
    if (order != Sort::none) heap_sort(*this, size);
    for (int64_t at = begin; at < begin + size && rows->take_root; ++at) {
      rows->distances[at] = std::sqrt(rows->distances[at]);
    }
  }
};

/// Calls `keep(image)` for all pairs in range.
template <class T, int kDim, class Keep>
NF_INLINE void for_each_image(ImageWalk<T, kDim>& walk, Keep keep) {
  typename ImageWalk<T, kDim>::Cells cells;
  if (!walk.can_match() || !walk.find_cells(cells)) return;
  auto cell = cells.low;
  do {
    walk.template visit<false>(cell, keep);
  } while (walk.advance(cell, cells));
}

template <class T, int kDim>
NF_HD void fill_image_row(const SearchProblem<T>& problem, const PeriodicView<T, kDim>& view,
                          const Rows<T>& rows, int32_t query) {
  const int64_t slots = rows.slots(query).size();
  const int64_t found = rows.counts[query];
  if (slots == 0) return;
  ImageWalk<T, kDim> walk(problem, view, query);
  ImageRow<T, kDim> row{&walk, &rows, rows.splits[query], problem.points.dim, Sort::distance};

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
    for_each_image(walk, [&](const Image<T, kDim>& image) {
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
  row.finish(slots);
}

/// The two passes of a radius search, as PortableRows offers them.
struct ImageRows {
  static double quickly_counted(const ExecutorBase& /*exec*/) { return 0x1p25; }

  template <class Exec, class T, int kDim>
  static void count(Exec& exec, const SearchProblem<T>& problem, const PeriodicView<T, kDim>& view,
                    int64_t* counts) {
    exec.for_each(
        "count_images", problem.queries.size,
        [=] NF_HD(int64_t slot) {
          allow_interruption();
          ImageWalk<T, kDim> walk(problem, view, view.queries[slot].index);
          int64_t found = 0;
          for_each_image(walk, [&](const Image<T, kDim>&) { ++found; });
          counts[view.queries[slot].index] = found;
        },
        3000);
  }

  template <class Exec, class T, int kDim>
  static void fill(Exec& exec, const SearchProblem<T>& problem, const PeriodicView<T, kDim>& view,
                   const Rows<T>& rows) {
    exec.for_each(
        "fill_images", problem.queries.size,
        [=] NF_HD(int64_t slot) {
          allow_interruption();
          fill_image_row(problem, view, rows, view.queries[slot].index);
        },
        3000);
  }
};

/// Collects the k nearest images within the walk's limit, beginning with the query's own cell. With
/// `settle`, that cell is all unless it fills the row. Returns whether the cells were few enough.
template <class T, int kDim>
NF_HD bool collect_nearest(ImageWalk<T, kDim>& walk, const ImageRow<T, kDim>& row, int64_t k,
                           bool settle, int64_t& size) {
  typename ImageWalk<T, kDim>::Cells cells;
  std::array<int32_t, kDim> cell{};
  size = 0;
  for (bool own = true;; own = false) {
    bool is_zero = true;
    for (const int32_t number : cell) is_zero = is_zero && number == 0;
    if (own || !is_zero) {
      walk.template visit<true>(cell, [&](const Image<T, kDim>& image) {
        if (!keep_first(row, image, size, k)) return;
        const Image<T, kDim> last = row.get(0);
        walk.narrow(last.distance, last.index);
      });
    }
    if (!own) {
      if (!walk.advance(cell, cells)) return true;
    } else if (settle && size < k) {
      return true;
    } else if (walk.find_cells(cells)) {
      cell = cells.low;
    } else {
      return false;
    }
  }
}

/// Returns whether the cells were few enough. If not, the row stays empty.
template <class T, int kDim>
NF_HD bool select_image_row(const SearchProblem<T>& problem, const PeriodicView<T, kDim>& view,
                            const FixedRows<T>& rows, int32_t query) {
  ImageWalk<T, kDim> walk(problem, view, query);
  const Range slots = rows.slots(query);
  ImageRow<T, kDim> row{&walk, &rows, slots.begin, problem.points.dim, Sort::distance};
  const T given = walk.probe().cutoff.limit;
  int64_t size = 0;
  bool few = true;
  // The own cell mostly holds k points, which bound the rest. If not, the ball grows until it does.
  T limit = larger(walk.thinnest(), std::numeric_limits<T>::min());
  for (bool first = true, more = walk.can_match(); more; first = false) {
    const T tried = first ? given : smaller(limit, given);
    walk.narrow(tried, kLargest<int32_t>);
    few = collect_nearest(walk, row, rows.k, first, size);
    more = first ? size < rows.k || !few : few && size < rows.k && tried < given;
    if (!first) limit *= distance_term(problem.metric, static_cast<T>(1.5));
  }
  if (!few) size = 0;
  row.finish(size);
  rows.pad({.begin = slots.begin + size, .end = slots.end});
  for (int64_t at = (slots.begin + size) * row.dim; at < slots.end * row.dim; ++at)
    rows.shifts[at] = 0;
  return few;
}

}  // namespace nearfield
