#pragma once

#include <cstdint>

#include "algorithms/search/heap.h"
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
  using Item = Pair<T>;

  const SearchProblem<T>* problem;
  const Rows<T>* rows;
  Range slots;
  int32_t query;
  int32_t index_base;
  Sort order;

  NF_INLINE static StoredRow of(const SearchProblem<T>& problem, const Rows<T>& rows,
                                const Probe<T>& probe, Range slots) {
    return {.problem = &problem,
            .rows = &rows,
            .slots = slots,
            .query = probe.site.index,
            .index_base = rows.index_base(probe),
            .order = rows.sort};
  }

  /// Works the distance out again if the order needs it and the result has no room for it.
  [[nodiscard]] NF_INLINE Pair<T> get(int64_t at) const {
    const auto index = static_cast<int32_t>(rows->indices.get(slots.begin + at)) + index_base;
    if (rows->distances != nullptr) return {rows->distances[slots.begin + at], index};
    return {order == Sort::distance ? problem->distance(query, index) : 0, index};
  }

  NF_INLINE void set(int64_t at, const Pair<T>& pair) const {
    rows->indices.set(slots.begin + at, pair.index - index_base);
    if (rows->distances != nullptr) rows->distances[slots.begin + at] = pair.distance;
  }

  [[nodiscard]] NF_INLINE bool before(const Pair<T>& a, const Pair<T>& b) const {
    return comes_before(order, a, b);
  }
};

/// Sorts the first pairs of a row if the rows ask for it, and takes their roots.
template <class Row>
NF_HD void finish_row(Row row, int64_t size) {
  row.order = row.rows->sort;
  if (row.order != Sort::none) heap_sort(row, size);
  for (int64_t at = row.slots.begin; at < row.slots.begin + size && row.rows->take_root; ++at) {
    row.rows->distances[at] = std::sqrt(row.rows->distances[at]);
  }
}

/// Fills a row with the first pairs in its order, and needs no other memory.
template <class T>
class HeapRow {
 public:
  HeapRow() = default;

  /// Unless it `may_overflow`, pairs stay as they come.
  NF_INLINE HeapRow(const StoredRow<T>& row, bool may_overflow)
      : row_(row), may_overflow_(may_overflow) {}

  /// Narrows the probe once the row is full.
  NF_INLINE void add(const Pair<T>& pair, Probe<T>& probe) {
    if (!may_overflow_) {
      if (size_ < row_.slots.size()) row_.set(size_++, pair);
    } else if (keep_first(row_, pair, size_, row_.slots.size())) {
      const Pair<T> last = row_.get(0);
      probe.cutoff.stop_at(row_.order, last.distance, last.index);
    }
  }

  /// Returns the unused slots.
  NF_INLINE Range finish() const {  // NOLINT(modernize-use-nodiscard)
    finish_row(row_, size_);
    return {.begin = row_.slots.begin + size_, .end = row_.slots.end};
  }

 private:
  StoredRow<T> row_{};
  int64_t size_ = 0;
  bool may_overflow_ = false;
};

}  // namespace nearfield
