#pragma once

// Finds the images of points around a query. The tree holds the points wrapped into one cell, and
// is walked once for each cell that the query's ball touches. It only proposes: every distance
// comes from the caller's own coordinates, so its bounds are widened by all that rounding can do.

#include <array>
#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/periodic/lattice.h"
#include "algorithms/search/tree.h"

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

/// A position, and its image in the cell at the origin.
template <class T, int kDim>
struct Wrapped {
  using Cell = Lattice<T, kDim>;

  std::array<T, kDim> given{}, inside{};
  std::array<int32_t, kDim> cell{};
  T magnitude = 0;  ///< What the rounding errors of `inside` are relative to.
  bool finite = true;
  bool usable;

  NF_INLINE Wrapped(const Cell& lattice, const Clouds<T>& clouds, int32_t index) {
    for (int axis = 0; axis < kDim; ++axis) {
      if (axis < clouds.dim) given[axis] = clouds.row(index)[axis];
      finite = finite && is_finite(given[axis]);
    }
    usable = lattice.usable && finite && lattice.find_cell(given, cell);
    const auto offset = lattice.offset(cell);
    for (int axis = 0; axis < kDim; ++axis) {
      inside[axis] = given[axis] - offset[axis];
      // Along an axis that no shift moves, differences are exact whatever the coordinates.
      if (lattice.moves(axis)) magnitude += absolute(given[axis]);
    }
    magnitude += lattice.magnitude(cell);
  }
};

/// The largest values over a cloud's points, as the bits of a T so that atomics can find them.
struct WrapBounds {
  int64_t magnitude;
  int64_t stray;     ///< How far outside the cell rounding has left a point, in cells.
  int64_t occupied;  ///< 1 if there is a usable point.
};

template <class T, int kDim>
struct PeriodicView {
  TreeView<T> tree;
  const Site<T>* queries;
  const Lattice<T, kDim>* lattices;
  int64_t num_lattices;
  const WrapBounds* bounds;  ///< For each cloud.

  [[nodiscard]] NF_INLINE const Lattice<T, kDim>& lattice(int64_t cloud) const {
    return lattices[smaller(cloud, num_lattices - 1)];
  }
};

/// The most cells that one query may touch.
inline constexpr int64_t kMaxImageCells = 1 << 24;

/// The search around one query.
template <class T, int kDim>
class ImageWalk {
 public:
  using Cell = Lattice<T, kDim>;
  using Shift = std::array<int32_t, kDim>;

  /// From `low` to `high`, both included.
  struct Cells {
    Shift low{}, high{};

    [[nodiscard]] NF_INLINE int64_t count() const {
      int64_t product = 1;
      for (int row = 0; row < kDim; ++row) product *= high[row] - low[row] + 1;
      return product;
    }
  };

  NF_HD ImageWalk(const SearchProblem<T>& problem, const PeriodicView<T, kDim>& view, int32_t query)
      : probe_(problem.probe({0, 0, 0, query})),
        problem_(&problem),
        tree_(&view.tree),
        cloud_(problem.queries.cloud_of(query)),
        lattice_(&view.lattice(cloud_)),
        bounds_(view.bounds[cloud_]),
        query_(*lattice_, problem.queries, query) {
    narrow(probe_.cutoff.limit, kLargest<int32_t>);
  }

  [[nodiscard]] NF_INLINE bool can_match() const {
    return query_.usable && bounds_.occupied != 0 && probe_.cutoff.limit >= 0;
  }

  [[nodiscard]] NF_INLINE const Probe<T>& probe() const { return probe_; }

  /// From now on, only pairs up to this distance, and at it up to this index.
  NF_INLINE void narrow(T limit, int32_t last_tie) {
    probe_.cutoff.stop_at(Sort::distance, limit, last_tie);
    // Below the floor, a square loses its precision or vanishes.
    constexpr T kTiny = 16 * std::numeric_limits<T>::min();
    reach_ = (problem_->metric == Metric::l2 ? std::sqrt(larger(limit, kTiny)) : limit) *
             (1 + Cell::kRounding);
  }

  /// The cells in reach. Returns whether there are at most `kMaxImageCells`.
  NF_HD bool find_cells(Cells& cells) const {
    const T stretch =
        problem_->metric == Metric::linf ? std::sqrt(static_cast<T>(problem_->points.dim)) : 1;
    const T reach = (reach_ * stretch * (1 + Cell::kRounding)) + (2 * slack({}));
    const T stray = from_bits<T>(bounds_.stray);
    T widest = 0;
    for (const T per_unit : lattice_->cells_per_unit) widest = larger(reach * per_unit, widest);
    T count = 1;
    for (int row = 0; row < kDim; ++row) {
      if (lattice_->cells_per_unit[row] == 0) continue;
      const T at = Cell::dot(query_.inside, lattice_->duals[row]);
      const T margin = (reach * lattice_->cells_per_unit[row]) + stray +
                       (4 * lattice_->error * (widest + (2 * stray) + absolute(at) + 2));
      const T low = std::ceil(at - 1 - margin);
      const T high = std::floor(at + margin);
      count *= high - low + 1;
      if (!(count <= kMaxImageCells)) return false;
      cells.low[row] = static_cast<int32_t>(low);
      cells.high[row] = static_cast<int32_t>(high);
    }
    return true;
  }

  /// Goes to the next of the cells. Returns whether there is one.
  NF_INLINE static bool advance(Shift& cell, const Cells& cells) {
    for (int row = kDim - 1; row >= 0; --row) {
      if (cell[row]++ < cells.high[row]) return true;
      cell[row] = cells.low[row];
    }
    return false;
  }

  /// Calls `keep(image)` for the pairs in one cell. With `kNarrowing`, near ones tend to come
  /// first.
  template <bool kNarrowing, class Keep>
  NF_INLINE void visit(const Shift& cell, Keep keep) {
    // A cell that the ball misses takes little longer than asking.
    if (++visits_ % 8 == 0) allow_interruption();
    const Metric metric = problem_->metric;
    const auto offset = lattice_->offset(cell);
    const Site<T> moved{query_.inside[0] - offset[0], query_.inside[1] - offset[1],
                        query_.inside[2] - offset[2], 0};
    const T widening = slack(cell);
    const auto in_reach = [&](T distance) {
      return distance <= distance_term(metric, reach_ + widening);
    };
    const auto reaches = [&](const Box<T>& box, Pair<T>& rank) {
      rank = {box.distance(metric, moved), box.first};
      return in_reach(rank.distance) && probe_.cutoff.admits(0, box.first);
    };
    const auto visit_leaf = [&](Range leaf) {
      // Marking first lets the lanes of a GPU measure their few candidates together.
      const Site<T>* sites = tree_->points + leaf.begin;
      uint64_t near = 0;
      for (int i = 0; i < leaf.size(); ++i) {
        const Site<T> site = sites[i];
        const T distance =
            distance_of(metric, site.x - moved.x, site.y - moved.y, site.z - moved.z);
        near |= in_reach(distance) && site.index >= probe_.lowest ? 1U << i : 0;
      }
      while (near != 0) {
        Image<T, kDim> image{0, sites[pop_bit(near)].index, cell};
        if (measure(image)) keep(image);
      }
    };
    const Range cloud = problem_->points.range_of(cloud_);
    if constexpr (kNarrowing) {
      tree_->for_each_leaf_in_order(cloud, Sort::distance, reaches, visit_leaf);
    } else {
      Pair<T> unused;
      tree_->for_each_leaf(
          cloud, [&](const Box<T>& box) { return reaches(box, unused); }, visit_leaf);
    }
  }

  /// Whether the row has the point's image in the cell of this number among those in reach.
  [[nodiscard]] NF_HD bool keeps(int32_t point, int64_t number) const {
    Cells cells;
    if (!can_match() || !find_cells(cells) || number >= cells.count()) return false;
    Image<T, kDim> image{0, point, cells.low};
    for (int row = 0; row < kDim; ++row) {
      const int64_t length = cells.high[row] - cells.low[row] + 1;
      image.shift[row] += static_cast<int32_t>(number % length);
      number /= length;
    }
    return point >= probe_.lowest && measure(image);
  }

  /// The distance of a pair by the contract. Sets `zero` to whether its vector is.
  NF_INLINE T distance(int32_t index, const Shift& shift, bool& zero) const {
    const auto offset = lattice_->offset(shift);
    T total = 0;
    zero = true;
    for (int axis = 0; axis < kDim && axis < problem_->points.dim; ++axis) {
      const T difference = (problem_->points.row(index)[axis] - query_.given[axis]) + offset[axis];
      total = extend_distance(problem_->metric, total, difference);
      zero = zero && difference == 0;
    }
    return total;
  }

  /// A distance that does not reach far into the next cells.
  [[nodiscard]] NF_HD T thinnest() const {
    T most = 0;
    for (const T per_unit : lattice_->cells_per_unit) most = larger(per_unit, most);
    return distance_term(problem_->metric, 1 / most);
  }

 private:
  /// More than the two ways of working out a vector in that cell can differ by.
  [[nodiscard]] NF_INLINE T slack(const Shift& cell) const {
    return Cell::kRounding *
           (from_bits<T>(bounds_.magnitude) + query_.magnitude + lattice_->magnitude(cell));
  }

  /// Turns the image's shift between wrapped positions into the caller's, and sets its distance.
  /// Returns whether the row keeps it.
  NF_INLINE bool measure(Image<T, kDim>& image) const {
    const Wrapped<T, kDim> point(*lattice_, problem_->points, image.index);
    int32_t leading = 0;
    for (int row = kDim - 1; row >= 0; --row) {
      image.shift[row] += query_.cell[row] - point.cell[row];
      if (image.shift[row] != 0) leading = image.shift[row];
    }
    if (image.index == probe_.site.index &&
        (leading == 0 ? problem_->exclude_self : problem_->half && leading < 0)) {
      return false;
    }
    bool zero = false;
    image.distance = distance(image.index, image.shift, zero);
    return probe_.cutoff.admits(image.distance, image.index) &&
           !(zero && problem_->exclude_coincident);
  }

  Probe<T> probe_;
  const SearchProblem<T>* problem_;
  const TreeView<T>* tree_;
  int64_t cloud_;
  const Cell* lattice_;
  WrapBounds bounds_;
  Wrapped<T, kDim> query_;
  T reach_ = 0;  // more than the length of any vector within the limit
  uint32_t visits_ = 0;
};

}  // namespace nearfield
