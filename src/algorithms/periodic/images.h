#pragma once

// The images of points around a query. An index holds the points wrapped into one cell, and only
// proposes: every distance comes from the caller's own coordinates.

#include <array>
#include <cstdint>

#include "algorithms/periodic/wrapping.h"

namespace nearfield {

/// One pair of a row.
template <class T, int kDim>
struct Image {
  T distance;
  int32_t index;
  std::array<int32_t, kDim> shift;
};

template <class T, int kDim>
NF_INLINE bool comes_before(Sort sort, const Image<T, kDim>& a, const Image<T, kDim>& b) {
  if (sort == Sort::distance && a.distance != b.distance) return a.distance < b.distance;
  if (a.index != b.index) return a.index < b.index;
  for (int axis = 0; axis < kDim; ++axis) {
    if (a.shift[axis] != b.shift[axis]) return a.shift[axis] < b.shift[axis];
  }
  return false;
}

/// Whether a row keeps the image of its own point that has this shift.
template <class T, class Shift>
NF_INLINE bool keeps_own_image(const SearchProblem<T>& problem, const Shift& shift) {
  int32_t leading = 0;
  for (const int32_t step : shift) leading = leading != 0 ? leading : step;
  return leading == 0 ? !problem.exclude_self : !problem.half || leading > 0;
}

/// The distance of a pair by the contract. Sets `zero` to whether its vector is.
template <class T, int kDim>
NF_INLINE T image_distance(const SearchProblem<T>& problem, const Lattice<T, kDim>& lattice,
                           const T* query, const Image<T, kDim>& image, bool& zero) {
  const auto offset = lattice.offset(image.shift);
  const T* point = problem.points.row(image.index);
  T total = 0;
  zero = true;
  for (int axis = 0; axis < kDim && axis < problem.points.dim; ++axis) {
    const T difference = (point[axis] - query[axis]) + offset[axis];
    total = extend_distance(problem.metric, total, difference);
    zero = zero && difference == 0;
  }
  return total;
}

/// More than the length of any vector within a limit.
template <class T, int kDim>
NF_INLINE T reach_of(Metric metric, T limit) {
  // Below the floor, a square loses its precision or vanishes.
  constexpr T kTiny = 16 * std::numeric_limits<T>::min();
  return (metric == Metric::l2 ? std::sqrt(larger(limit, kTiny)) : limit) *
         (1 + Lattice<T, kDim>::kRounding);
}

/// The cells from `low` to `high`, both included.
template <int kDim>
struct CellRange {
  using Cell = std::array<int32_t, kDim>;

  Cell low{}, high{};

  [[nodiscard]] NF_INLINE int64_t count() const {
    int64_t product = 1;
    for (int row = 0; row < kDim; ++row) product *= high[row] - low[row] + 1;
    return product;
  }

  [[nodiscard]] NF_INLINE bool holds(const Cell& cell) const {
    bool inside = true;
    for (int row = 0; row < kDim; ++row) {
      inside = inside && cell[row] >= low[row] && cell[row] <= high[row];
    }
    return inside;
  }

  NF_INLINE void include(const CellRange& other) {
    for (int row = 0; row < kDim; ++row) {
      low[row] = smaller(other.low[row], low[row]);
      high[row] = larger(other.high[row], high[row]);
    }
  }

  /// Goes on from `low` to the next cell. Returns whether there is one.
  NF_INLINE bool advance(Cell& cell) const {
    bool carries = true;
    for (int row = kDim - 1; row >= 0; --row) {
      if (!carries) continue;
      carries = cell[row] == high[row];
      cell[row] = carries ? low[row] : cell[row] + 1;
    }
    return !carries;
  }
};

/// One query in its box.
template <class T, int kDim>
class ImageQuery {
 public:
  using Shift = std::array<int32_t, kDim>;

  /// The query as the wrapped points see it when they stand for their images in one cell.
  struct Moved {
    std::array<T, kDim> position;
    Shift shift;
    T slack;
  };

  NF_INLINE ImageQuery(const SearchProblem<T>& problem, const Wrapping<T, kDim>& boxes,
                       int32_t query)
      : probe_(problem.probe({0, 0, 0, query})),
        problem_(&problem),
        boxes_(&boxes),
        cloud_(problem.queries.cloud_of(query)),
        lattice_(&boxes.lattice(cloud_)),
        query_(*lattice_, problem.queries, query) {
    narrow(probe_.cutoff.limit, kLargest<int32_t>);
  }

  [[nodiscard]] NF_INLINE bool can_match() const {
    return query_.usable && boxes_->bounds[cloud_].occupied != 0 && probe_.cutoff.limit >= 0;
  }

  [[nodiscard]] NF_INLINE const SearchProblem<T>& problem() const { return *problem_; }
  [[nodiscard]] NF_INLINE const Probe<T>& probe() const { return probe_; }
  [[nodiscard]] NF_INLINE int64_t cloud() const { return cloud_; }
  [[nodiscard]] NF_INLINE const Lattice<T, kDim>& lattice() const { return *lattice_; }
  [[nodiscard]] NF_INLINE const Wrapped<T, kDim>& wrapped() const { return query_; }

  /// The `reach_of` its limit.
  [[nodiscard]] NF_INLINE T reach() const { return reach_; }

  /// For points that other bounds hold for. The lattices are the same.
  NF_INLINE void rely_on(const Wrapping<T, kDim>& boxes) { boxes_ = &boxes; }

  /// From now on, only pairs up to this distance, and at it up to this index.
  NF_INLINE void narrow(T limit, int32_t last_tie) {
    probe_.cutoff.stop_at(Sort::distance, limit, last_tie);
    reach_ = reach_of<T, kDim>(problem_->metric, limit);
  }

  /// The least thickness of a cell. Infinite if no axis repeats.
  [[nodiscard]] NF_INLINE T thinnest() const {
    T most = 0;
    for (const T per_unit : lattice_->cells_per_unit) most = larger(per_unit, most);
    return most > 0 ? 1 / most : kInfinity<T>;
  }

  /// The cells with images within a length. Returns whether there are at most `kMaxImageCells`.
  NF_INLINE bool find_cells(T length, CellRange<kDim>& cells) const {
    const auto spans = boxes_->spans(cloud_, boxes_->widened(cloud_, problem_->metric, length));
    T count = 1;
    for (int row = 0; row < kDim; ++row) {
      if (!lattice_->repeats(row)) continue;
      const T at = lattice_->dot(query_.inside, lattice_->duals[row]);
      const T margin = spans[row] + boxes_->bounds[cloud_].stray.value();
      if (!(2 * margin * lattice_->longest_step <= kMaxImageCells)) return false;
      cells.low[row] = -round_down(margin + 1 - at);
      cells.high[row] = round_down(at + margin);
      if constexpr (kDim > 3) {
        const auto& [up, down] = boxes_->bounds[cloud_].depths[row];
        cells.low[row] = clamped(-round_down(spans[row] + up.value() - at), cells.low[row], 0);
        cells.high[row] =
            clamped(round_down(at + spans[row] + down.value() - 1), 0, cells.high[row]);
      }
      count *= static_cast<T>(cells.high[row] - cells.low[row] + 1);
    }
    return count <= kMaxImageCells;
  }

  [[nodiscard]] NF_INLINE Moved moved_to(const Shift& cell) const {
    Moved moved{.position = {}, .shift = lattice_->shift_to(cell), .slack = 0};
    const auto offset = lattice_->offset(moved.shift);
    for (int axis = 0; axis < kDim; ++axis)
      moved.position[axis] = query_.inside[axis] - offset[axis];
    moved.slack = boxes_->slack(cloud_, moved.shift);
    return moved;
  }

  /// Wrapped points that are farther from the moved query have no image that the row keeps.
  [[nodiscard]] NF_INLINE T limit_from(const Moved& moved) const {
    return distance_term(problem_->metric, reach_ + moved.slack);
  }

  /// Whether the row might keep the image of a wrapped point, or of those in a box.
  [[nodiscard]] NF_INLINE bool reaches(const Moved& moved, T distance, int32_t first) const {
    return distance <= (probe_.cutoff.admits(0, first) ? limit_from(moved) : -1);
  }

  /// Turns the image's shift between wrapped positions into the caller's, and sets its distance.
  /// Returns whether the row keeps it.
  NF_INLINE bool measure(Image<T, kDim>& image, const Shift& point_shift) const {
    if (image.index < probe_.lowest ||
        (image.index == probe_.site.index && !keeps_own_image(*problem_, image.shift))) {
      return false;
    }
    for (int row = 0; row < kDim; ++row) image.shift[row] += query_.shift[row] - point_shift[row];
    bool zero = false;
    image.distance = image_distance(*problem_, *lattice_, query_.given.data(), image, zero);
    return probe_.cutoff.admits(image.distance, image.index) &&
           !(zero && problem_->exclude_coincident);
  }

  /// Calls `visit(cell)` for the cells in reach, or for none if there are too many.
  template <class Visit>
  NF_INLINE void for_each_cell(Visit visit) const {
    CellRange<kDim> cells;
    if (!find_cells(reach_, cells)) return;
    Shift cell = cells.low;
    for (uint32_t visits = 1;; ++visits) {
      if (visits % 8 == 0) allow_interruption();
      visit(cell);
      if (!cells.advance(cell)) return;
    }
  }

  /// Likewise for a search that narrows as it goes: the own cell, and then those in a ball that
  /// doubles. Returns false once it finds that there are too many.
  template <class Visit>
  [[nodiscard]] NF_INLINE bool for_each_cell_outwards(Visit visit) const {
    CellRange<kDim> done;
    CellRange<kDim> cells;
    uint32_t visits = 0;
    T length = 0;
    for (bool is_first = true;; is_first = false) {
      Shift cell = cells.low;
      do {
        if (++visits % 8 == 0) allow_interruption();
        if (is_first || !done.holds(cell)) visit(cell);
      } while (cells.advance(cell));
      if (!is_first && length >= reach_) return true;
      done = cells;
      length = smaller(is_first ? thinnest() : 2 * length, reach_);
      if (!find_cells(length, cells)) return false;
      cells.include(done);
    }
  }

 private:
  Probe<T> probe_;
  const SearchProblem<T>* problem_;
  const Wrapping<T, kDim>* boxes_;
  int64_t cloud_;
  const Lattice<T, kDim>* lattice_;
  Wrapped<T, kDim> query_;
  T reach_ = 0;
};

/// Every query with every image of a point in its reach, as AllPairs offers them.
template <class T, int kDim>
struct AllImages {
  SearchProblem<T> problem;
  Wrapping<T, kDim> boxes;
  int64_t images;

  [[nodiscard]] NF_HD bool keeps(int32_t query, int32_t point, int64_t number) const {
    const ImageQuery<T, kDim> own(problem, boxes, query);
    CellRange<kDim> cells;
    if (!own.can_match() || !own.probe().cloud().holds(point) ||
        !own.find_cells(own.reach(), cells) || number >= cells.count()) {
      return false;
    }
    auto cell = cells.low;
    for (int row = 0; row < kDim; ++row) {
      const int64_t length = cells.high[row] - cells.low[row] + 1;
      cell[row] += static_cast<int32_t>(number % length);
      number /= length;
    }
    const Wrapped<T, kDim> other(own.lattice(), problem.points, point);
    Image<T, kDim> image{0, point, own.lattice().shift_to(cell)};
    return other.usable && own.measure(image, other.shift);
  }
};

}  // namespace nearfield
