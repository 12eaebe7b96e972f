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

  /// Heapsort, since it needs no stack and no memory.
  NF_HD void sort() const {
    for (int64_t root = slots.size() / 2; root-- > 0;) sift_down(get(root), root, slots.size());
    for (int64_t last = slots.size() - 1; last > 0; --last) {
      const Pair<T> displaced = get(last);
      set(last, get(0));
      sift_down(displaced, 0, last);
    }
  }

 private:
  NF_HD void sift_down(const Pair<T>& pair, int64_t hole, int64_t size) const {
    for (int64_t child = (2 * hole) + 1; child < size; child = (2 * hole) + 1) {
      Pair<T> later = get(child);
      if (child + 1 < size) {
        const Pair<T> sibling = get(child + 1);
        if (comes_before(rows->sort, later, sibling)) {
          later = sibling;
          ++child;
        }
      }
      if (!comes_before(rows->sort, pair, later)) break;
      set(hole, later);
      hole = child;
    }
    set(hole, pair);
  }
};

}  // namespace nearfield
