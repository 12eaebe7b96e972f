#pragma once

// What the tuned kernels do with the pairs that they find among points with more than three
// coordinates.

#include <cstdint>

#include "algorithms/search/portable_rows.h"

namespace nearfield {

/// Whether the cap picks a row's pairs by distance, and the capacity then cuts them by index. That
/// happens to one row of a result at most, and `fill_row` takes it.
template <class T>
NF_INLINE bool is_cut_twice(const Rows<T>& rows, int32_t query) {
  const int64_t size = rows.slots(query).size();
  return rows.sort == Sort::index && size > 0 && size < rows.max_neighbors &&
         rows.max_neighbors < rows.counts[query];
}

/// For a row of a radius search. If it needs no pairs, the probe is made to keep none.
template <class T>
NF_INLINE HeapRow<T> begin_row(const SearchProblem<T>& problem, const Rows<T>& rows,
                               Probe<T>& probe) {
  const int32_t query = probe.site.index;
  auto row = StoredRow<T>::of(problem, rows, probe, rows.slots(query));
  const int64_t found = rows.counts[query];
  if (row.slots.size() == 0 || is_cut_twice(rows, query)) probe.cutoff.limit = -1;
  if (rows.nearest(found, row.slots.size()) < found) row.order = Sort::distance;
  return {row, row.slots.size() < found};
}

/// Fills the row that `begin_row` leaves out.
template <class T, class View, class Exec>
void fill_row_cut_twice(Exec& exec, const SearchProblem<T>& problem, const View& index,
                        const Rows<T>& rows) {
  if (rows.sort != Sort::index || rows.max_neighbors == kLargest<int64_t>) return;
  exec.for_each(
      "fill_last_row", problem.queries.size,
      [=] NF_HD(int64_t slot) {
        if (is_cut_twice(rows, index.queries.order[slot])) fill_row(problem, index, rows, slot);
      },
      2);
}

}  // namespace nearfield
