#pragma once

// Selects and sorts within a row of the result, with no stack and no other memory. A `Row` has
// get(at), set(at, item) and before(a, b).

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield {

template <class Row, class Item>
NF_HD void sift_down(const Row& row, const Item& item, int64_t hole, int64_t size) {
  constexpr int64_t kLongRow = 1 << 14;  // which takes milliseconds to sort
  if (size > kLongRow) allow_interruption();
  for (int64_t child = (2 * hole) + 1; child < size; child = (2 * hole) + 1) {
    Item later = row.get(child);
    if (child + 1 < size) {
      const Item sibling = row.get(child + 1);
      if (row.before(later, sibling)) {
        later = sibling;
        ++child;
      }
    }
    if (!row.before(item, later)) break;
    row.set(hole, later);
    hole = child;
  }
  row.set(hole, item);
}

/// Brings the last item of the order to the front.
template <class Row>
NF_HD void make_heap(const Row& row, int64_t size) {
  for (int64_t root = size / 2; root-- > 0;) sift_down(row, row.get(root), root, size);
}

template <class Row>
NF_HD void heap_sort(const Row& row, int64_t size) {
  make_heap(row, size);
  for (int64_t last = size - 1; last > 0; --last) {
    const auto displaced = row.get(last);
    row.set(last, row.get(0));
    sift_down(row, displaced, 0, last);
  }
}

/// Keeps the first `capacity` items of the order, in a row that holds `size`. Returns whether the
/// row is full, and then has the last of them in front.
template <class Row, class Item>
NF_HD bool keep_first(const Row& row, const Item& item, int64_t& size, int64_t capacity) {
  if (size < capacity) {
    row.set(size++, item);
    if (size < capacity) return false;
    make_heap(row, size);
  } else if (row.before(item, row.get(0))) {
    sift_down(row, item, 0, size);
  }
  return true;
}

}  // namespace nearfield
