#pragma once

// Searches that keep the first k pairs of each row: by distance in kNN, by index in a ball query.

#include <cstdint>

#include "algorithms/search/heap.h"
#include "algorithms/search/problem.h"
#include "algorithms/search/row_order.h"
#include "algorithms/search/tree.h"

namespace nearfield {

/// Rows of k slots. Of their base, `counts`, `splits` and what concerns cuts are not used.
template <class T>
struct FixedRows : Rows<T> {
  static constexpr int64_t kUnfinished = -1;

  int64_t k;
  /// In a ball query: how many pairs a scan has put in each row, or `kUnfinished`.
  int64_t* scanned;

  static FixedRows of(const SelectArgs& args) {
    FixedRows rows{};
    rows.indices = IndexArray::of(args.indices);
    rows.distances = data_or_null<T>(args.distances);
    rows.shifts = data_or_null<int32_t>(args.shifts);
    rows.sort = args.order;
    rows.take_root = args.take_root;
    rows.local_indices = args.local_indices;
    rows.k = args.k;
    rows.scanned = data_or_null<int64_t>(args.counts);
    return rows;
  }

  [[nodiscard]] NF_INLINE Range slots(int64_t query) const {
    return {.begin = query * k, .end = (query + 1) * k};
  }

  [[nodiscard]] NF_INLINE bool is_finished(int64_t query) const {
    return scanned != nullptr && scanned[query] != kUnfinished;
  }

  /// Takes the root if that is asked for.
  NF_INLINE void write(int64_t at, T distance, int32_t index) const {
    this->indices.set(at, index);
    if (this->distances == nullptr) return;
    this->distances[at] = this->take_root ? std::sqrt(distance) : distance;
  }

  NF_INLINE void pad(Range unused) const {
    for (int64_t at = unused.begin; at < unused.end; ++at) write(at, kInfinity<T>, -1);
  }
};

template <class T>
NF_HD void select_row(const SearchProblem<T>& problem, const TreeView<T>& tree,
                      const FixedRows<T>& rows, const Site<T>& query) {
  if (rows.is_finished(query.index)) return;
  allow_interruption();
  Probe<T> probe = problem.probe(query);
  const StoredRow<T> row{.problem = &problem,
                         .rows = &rows,
                         .slots = rows.slots(query.index),
                         .query = query.index,
                         .index_base = rows.index_base(probe)};
  int64_t size = 0;
  const auto reaches = [&](const Box<T>& box, Pair<T>& rank) {
    rank = {box.distance(problem.metric, query), box.first};
    return box.matters(problem, probe, rank.distance);
  };
  const auto visit = [&](Range leaf) {
    for (int64_t at = leaf.begin; at < leaf.end; ++at) {
      Pair<T> pair{0, tree.points[at].index - row.index_base};
      if (problem.matches(probe, tree.points[at], pair.distance) &&
          keep_first(row, pair, size, rows.k)) {
        const Pair<T> last = row.get(0);
        probe.cutoff.stop_at(rows.sort, last.distance, last.index + row.index_base);
      }
    }
  };
  if (is_finite(query.x)) {
    tree.for_each_leaf_in_order({.begin = probe.begin, .end = probe.cutoff.end}, rows.sort, reaches,
                                visit);
  }
  heap_sort(row, size);
  for (int64_t i = 0; i < size && rows.take_root; ++i) {
    const Pair<T> pair = row.get(i);
    rows.write(row.slots.begin + i, pair.distance, pair.index);
  }
  rows.pad({.begin = row.slots.begin + size, .end = row.slots.end});
}

/// Fills and pads the rows that are not finished, with one query per work item.
template <class T, class Exec>
void select_by_tree(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const Tree<T> built = build_tree(exec, problem, args.tree);
  const TreeView<T> tree = built.view;
  const auto rows = FixedRows<T>::of(args);
  exec.for_each(
      "select_rows", problem.queries.size,
      [=] NF_HD(int64_t slot) { select_row(problem, tree, rows, tree.queries[slot]); }, 3000);
}

/// Whether testing all pairs in tiles beats a tree, which only sees three coordinates.
template <class T>
bool suits_tiles(const SearchProblem<T>& problem) {
  const Clouds<T>& points = problem.points;
  return points.dim > 8 || (points.dim > 3 && points.size / points.num_clouds < (1 << 16));
}

/// The coordinates in blocks of `kBlock` points, each [D, kBlock]. A point that is not finite is
/// all NaN, and so is the rest of the last block.
template <int kBlock, class T, class Exec>
Scratch<T> transpose_in_blocks(Exec& exec, const Clouds<T>& clouds) {
  const int64_t count = ceil_div(clouds.size, kBlock) * kBlock;
  auto memory = exec.template scratch<T>(count * clouds.dim);
  T* blocks = memory.get();
  exec.for_each(
      "transpose_in_blocks", count,
      [=] NF_HD(int64_t i) {
        const bool finite = i < clouds.size && is_finite(clouds.site(static_cast<int32_t>(i)).x);
        T* column = blocks + ((i - (i % kBlock)) * clouds.dim) + (i % kBlock);
        for (int64_t axis = 0; axis < clouds.dim; ++axis) {
          column[axis * kBlock] = finite ? clouds.row(i)[axis] : kNaN<T>;
        }
      },
      2 * clouds.dim);
  return memory;
}

template <class Exec>
void portable_knn(const Context& ctx, const SelectArgs& args) {
  Exec exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { select_by_tree(exec, args, SearchProblem<T>::of(args)); });
}

}  // namespace nearfield
