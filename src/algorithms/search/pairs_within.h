#pragma once

// A radius search whose candidates are the pairs of a list.

#include <array>
#include <cmath>
#include <cstdint>

#include "algorithms/periodic/lattice.h"
#include "algorithms/search/radius_search.h"

namespace nearfield {

/// The list as kernels see it.
template <class T>
struct ListedPairs {
  IndexArray indices;
  const int64_t* splits;
  const int32_t* shifts;  ///< Null without a box.
  int64_t num_slots;
  BoxVectors<T> box;
  bool local_indices;
  T limit;

  [[nodiscard]] NF_INLINE Range slots(int64_t query) const {
    return split_range(splits, query, num_slots);
  }
};

/// One row of it. `kDim` is 3, or 0 for any number of coordinates.
template <class T, int kDim>
class ListedRow {
 public:
  NF_INLINE ListedRow(const SearchProblem<T>& problem, const ListedPairs<T>& list, int32_t query)
      : list_(list),
        dim_(problem.points.dim),
        cloud_(problem.queries.cloud_of(query)),
        num_points_(problem.points.cloud_size),
        points_(problem.points.row(list.local_indices ? cloud_ * num_points_ : 0)),
        query_(problem.queries.row(query)) {
    for (int row = 0; row < kDim && list.shifts != nullptr; ++row) {
      for (int axis = 0; axis < kDim; ++axis) vectors_[row][axis] = list.box.get(cloud_, row, axis);
    }
  }

  /// Whether the pair in a slot is in range. Sets its distance.
  NF_INLINE bool keeps(int64_t at, T& distance) const {
    const int64_t index = list_.indices.get(at);
    if (index < 0 || index >= num_points_) return false;
    const T* point = points_ + (index * dim());
    bool finite = true;
    distance = 0;
    NF_UNROLL_ON_DEVICES
    for (int axis = 0; axis < dim(); ++axis) {
      T difference = point[axis] - query_[axis];
      if (list_.limit == kInfinity<T>)
        finite = finite && is_finite(point[axis]) && is_finite(query_[axis]);
      if (list_.shifts != nullptr) {
        difference += shift_offset<T>(list_.shifts + (at * dim()), dim(), [&](int row) {
          return kDim > 0 ? vectors_[row][axis] : list_.box.get(cloud_, row, axis);
        });
      }
      distance = extend_distance(Metric::l2, distance, difference);
    }
    return finite && distance <= list_.limit;
  }

  /// Copies the pair in a slot to one of the result.
  NF_INLINE void copy(int64_t at, T distance, const Rows<T>& rows, int64_t to) const {
    rows.indices.set(to, list_.indices.get(at));
    if (rows.distances != nullptr)
      rows.distances[to] = rows.take_root ? std::sqrt(distance) : distance;
    for (int axis = 0; axis < dim() && rows.shifts != nullptr; ++axis) {
      rows.shifts[(to * dim()) + axis] = list_.shifts[(at * dim()) + axis];
    }
  }

 private:
  [[nodiscard]] NF_INLINE int64_t dim() const { return kDim > 0 ? kDim : dim_; }

  ListedPairs<T> list_;
  int64_t dim_, cloud_, num_points_;
  const T* points_;
  const T* query_;
  std::array<std::array<T, 3>, 3> vectors_{};
};

/// The passes, as PortableRows offers them.
template <int kDim>
struct ListedRows {
  static double quickly_counted(const ExecutorBase& /*exec*/) { return kInfinity<double>; }

  template <class Exec, class T>
  static void count(Exec& exec, const SearchProblem<T>& problem, const ListedPairs<T>& list,
                    int64_t* counts) {
    exec.for_each(
        "count_listed", problem.queries.size,
        [=] NF_HD(int64_t query) {
          const ListedRow<T, kDim> row(problem, list, static_cast<int32_t>(query));
          const Range slots = list.slots(query);
          int64_t found = 0;
          T distance = 0;
          for (int64_t at = slots.begin; at < slots.end; ++at)
            found += row.keeps(at, distance) ? 1 : 0;
          counts[query] = found;
        },
        cost(problem, list));
  }

  template <class Exec, class T>
  static void fill(Exec& exec, const SearchProblem<T>& problem, const ListedPairs<T>& list,
                   const Rows<T>& rows) {
    exec.for_each(
        "fill_listed", problem.queries.size,
        [=] NF_HD(int64_t query) {
          const ListedRow<T, kDim> row(problem, list, static_cast<int32_t>(query));
          const Rows<T> own = rows;  // which no store can change
          Range left = own.slots(query);
          T distance = 0;
          // The next pair overwrites one that is out of range, which saves a branch.
          for (int64_t at = list.slots(query).begin; left.size() > 0; ++at) {
            const bool kept = row.keeps(at, distance);
            row.copy(at, distance, own, left.begin);
            left.begin += kept ? 1 : 0;
          }
        },
        cost(problem, list));
  }

  template <class T>
  static int64_t cost(const SearchProblem<T>& problem, const ListedPairs<T>& list) {
    return 10 + (4 * list.num_slots / larger(problem.queries.size, 1));
  }
};

/// `Kernels<kDim>` is like ListedRows.
template <class Exec, template <int> class Kernels>
Neighbors pairs_within_by(const Context& ctx, const PairVectorsArgs& pairs,
                          const RadiusSearchOptions& options) {
  Exec exec(ctx);
  RadiusSearchArgs args;
  args.points = pairs.points;
  args.queries = pairs.queries;
  args.options = &options;
  if (pairs.box) args.box = {.vectors = *pairs.box};
  return with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    const ListedPairs<T> list{
        .indices = IndexArray::of(pairs.indices),
        .splits = pairs.splits.data<int64_t>(),
        .shifts = data_or_null<int32_t>(pairs.shifts),
        .num_slots = pairs.indices.size(),
        .box = pairs.box ? BoxVectors<T>::of(*pairs.box) : BoxVectors<T>{},
        .local_indices = pairs.local_indices,
        .limit = distance_limit(Metric::l2, static_cast<T>(std::get<double>(options.radius)))};
    return problem.points.dim == 3 ? search_rows<Kernels<3>>(exec, args, problem, list)
                                   : search_rows<Kernels<0>>(exec, args, problem, list);
  });
}

}  // namespace nearfield
