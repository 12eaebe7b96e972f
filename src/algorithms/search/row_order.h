#pragma once

#include <cstdint>

#include "algorithms/search/problem.h"

namespace nearfield {

template <class T>
struct Pair {
  T distance;
  int32_t index;
};

template <class T>
NF_INLINE bool comes_before(Sort sort, const Pair<T>& a, const Pair<T>& b) {
  if (sort == Sort::distance && a.distance != b.distance) return a.distance < b.distance;
  return a.index < b.index;
}

/// A filled row, before any root is taken, as something to sort in place.
template <class T>
struct StoredRow {
  const SearchProblem<T>* problem;
  const Rows<T>* rows;
  Range slots;
  int32_t query;
  int32_t index_base;

  NF_INLINE static StoredRow of(const SearchProblem<T>& problem, const Rows<T>& rows,
                                const Probe<T>& probe) {
    return {.problem = &problem,
            .rows = &rows,
            .slots = rows.slots(probe.site.index),
            .query = probe.site.index,
            .index_base = rows.index_base(probe)};
  }

  /// Works the distance out again if the order needs it and the result has no room for it.
  [[nodiscard]] NF_INLINE Pair<T> get(int64_t at) const {
    const auto index = static_cast<int32_t>(rows->indices.get(slots.begin + at));
    if (rows->distances != nullptr) return {rows->distances[slots.begin + at], index};
    return {rows->sort == Sort::distance ? problem->distance(query, index_base + index) : 0, index};
  }

  NF_INLINE void set(int64_t at, const Pair<T>& pair) const {
    rows->indices.set(slots.begin + at, pair.index);
    if (rows->distances != nullptr) rows->distances[slots.begin + at] = pair.distance;
  }

  [[nodiscard]] NF_INLINE bool before(const Pair<T>& a, const Pair<T>& b) const {
    return comes_before(rows->sort, a, b);
  }
};

}  // namespace nearfield
