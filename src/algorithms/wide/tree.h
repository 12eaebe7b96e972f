#pragma once

// A tree for points with more than three coordinates, whose boxes bound all of them. A leaf is 32
// points and a node has 32 children, both stored axis by axis, so that a vector or a warp takes
// them at once. It stores no links: node n of level l covers the positions from n * 32^(l + 1) on.
// Where no box prunes, a search is brute force in tiles.

#include <array>
#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/search/row_order.h"

namespace nearfield {

inline constexpr int kWideBits = 5;
inline constexpr int kWide = 1 << kWideBits;

/// Where the levels lie, which follows from the number of points.
struct WideShape {
  static constexpr int kMaxLevels = 7;

  struct Node {
    int level;
    int32_t number;
  };

  std::array<int32_t, kMaxLevels + 1> level_starts{};  ///< In blocks of 32 boxes.
  int top_level = 0;                                   ///< It has one node.

  static WideShape of(int64_t num_points) {
    WideShape shape;
    for (int64_t count = ceil_div(num_points, kWide);; ++shape.top_level) {
      const auto blocks = static_cast<int32_t>(ceil_div(count, kWide));
      shape.level_starts.at(shape.top_level + 1) = shape.level_starts.at(shape.top_level) + blocks;
      if (count <= 1) return shape;
      count = blocks;
    }
  }

  [[nodiscard]] NF_INLINE int64_t num_blocks() const { return level_starts[top_level + 1]; }

  /// The nodes of a level that hold some of these positions.
  NF_INLINE static Range nodes_over(Range positions, int level) {
    if (positions.size() <= 0) return {};
    const int bits = kWideBits * (level + 1);
    return {.begin = positions.begin >> bits, .end = ((positions.end - 1) >> bits) + 1};
  }

  /// The lowest node that holds all of them.
  NF_INLINE static Node root_of(Range positions) {
    int level = 0;
    while (nodes_over(positions, level).size() > 1) ++level;
    return {level, static_cast<int32_t>(nodes_over(positions, level).begin)};
  }

  /// A bit for each of the 32 numbers of a block that is in the range.
  NF_INLINE static uint32_t bits_among(Range numbers, int64_t block) {
    const auto below = [block](int64_t number) {
      return (uint64_t{1} << clamped<int64_t>(number - (kWide * block), 0, kWide)) - 1;
    };
    return static_cast<uint32_t>(below(numbers.end) & ~below(numbers.begin));
  }
};

/// Queries in the order in which they are searched.
template <class T>
struct OrderedSites {
  Clouds<T> clouds;
  const int32_t* order;

  [[nodiscard]] NF_INLINE Site<T> operator[](int64_t slot) const {
    return clouds.site(order[slot]);
  }
};

/// At most how far a coordinate is from those in [low, high].
template <class T>
NF_INLINE T gap_to(T low, T high, T coordinate) {
  return larger(larger(low - coordinate, coordinate - high), T{0});
}

/// The tree as kernels see it. The points are sorted cloud by cloud, so a cloud's range of indices
/// is also its range of positions.
template <class T>
struct WideView : WideShape {
  const T* columns;      ///< For each leaf [D, 32]. NaN stands for a point that matches nothing.
  const int32_t* order;  ///< The index at each position of the leaves.
  const T* boxes;        ///< For each block [2, D, 32]. Null if the points are in their own order.
  int64_t dim;
  Metric metric;
  OrderedSites<T> queries;

  [[nodiscard]] NF_INLINE const T* leaf(int64_t number) const {
    return columns + (number * kWide * dim);
  }

  /// The low corner of a node, with its coordinates 32 apart. The high one follows.
  [[nodiscard]] NF_INLINE const T* corner(int level, int64_t node) const {
    return boxes + ((level_starts[level] + (node / kWide)) * 2 * kWide * dim) + (node % kWide);
  }

  /// The lowest index under a node, which decides among equal distances. They follow the boxes.
  [[nodiscard]] NF_INLINE const int32_t* first(int level, int64_t node) const {
    const auto* all = reinterpret_cast<const int32_t*>(boxes + (num_blocks() * 2 * kWide * dim));
    return all + (int64_t{level_starts[level]} * kWide) + node;
  }

  /// At most the distance to any point under a node. The query's coordinates lie `stride` apart.
  [[nodiscard]] NF_INLINE T distance_to(int level, int64_t node, const T* query,
                                        int stride = 1) const {
    const T* low = corner(level, node);
    const T* high = low + (kWide * dim);
    T total = 0;
    for (int64_t axis = 0; axis < dim; ++axis) {
      const T gap = gap_to(low[axis * kWide], high[axis * kWide], query[axis * stride]);
      total = extend_distance(metric, total, gap);
    }
    return total;
  }

  /// Calls `visit(distance, index)` for the cloud's points that `reaches(distance, index)` accepts.
  /// That is also asked for boxes, and may accept less as it goes. With `nearest_first`, each
  /// node's nearest child is entered before the others.
  template <class Reaches, class Visit>
  NF_INLINE void for_each_near(Range cloud, const T* query, bool nearest_first, Reaches reaches,
                               Visit visit) const {
    if (cloud.size() <= 0) return;
    const Node root = root_of(cloud);
    std::array<uint32_t, kMaxLevels> pending{};
    for (Node node = root;;) {
      int next = 0;
      const uint32_t near = enter(node, cloud, query, reaches, visit, nearest_first, next);
      if (near != 0) {
        node = {node.level - 1, (node.number * kWide) + next};
        pending[node.level] = near ^ (1U << next);
        continue;
      }
      while (node.level < root.level && pending[node.level] == 0) {
        node = {node.level + 1, node.number / kWide};
      }
      if (node.level == root.level) return;
      uint64_t left = pending[node.level];
      node.number = (node.number & -kWide) + pop_bit(left);
      pending[node.level] = static_cast<uint32_t>(left);
    }
  }

 private:
  using Distances = std::array<T, kWide>;

  /// Visits the points of a leaf. Of another node it returns the children to enter, a bit for each,
  /// and sets the `next` of them.
  template <class Reaches, class Visit>
  NF_INLINE uint32_t enter(Node node, Range cloud, const T* query, Reaches& reaches, Visit& visit,
                           bool nearest_first, int& next) const {
    if (boxes != nullptr &&
        !reaches(distance_to(node.level, node.number, query), *first(node.level, node.number))) {
      return 0;
    }
    const Distances distances = child_distances(node, query);
    uint32_t near = 0;
    NF_KEEP_LOOP
    for (int i = 0; i < kWide; ++i) near |= (reaches(distances[i], 0) ? 1U : 0U) << i;
    near &= bits_among(node.level == 0 ? cloud : nodes_over(cloud, node.level - 1), node.number);
    next = -1;
    for (uint64_t left = near; left != 0;) {
      const int child = pop_bit(left);
      if (node.level == 0) {
        const int32_t index = order[(int64_t{node.number} * kWide) + child];
        if (reaches(distances[child], index)) visit(distances[child], index);
      } else if (next < 0 || (nearest_first && distances[child] < distances[next])) {
        next = child;
      }
    }
    return node.level == 0 ? 0 : near;
  }

  template <class Difference>
  NF_INLINE void extend_all(Distances& distances, Difference difference) const {
    // A loop for each metric, which a CPU's compiler can spread over a vector.
    const auto extend = [&](Metric known) {
      NF_KEEP_LOOP
      for (int i = 0; i < kWide; ++i)
        distances[i] = extend_distance(known, distances[i], difference(i));
    };
    metric == Metric::l2 ? extend(Metric::l2) : extend(metric);
  }

  /// To the points of a leaf, or the boxes below another node.
  [[nodiscard]] NF_INLINE Distances child_distances(Node node, const T* query) const {
    Distances distances{};
    if (node.level > 0 && boxes == nullptr) return distances;
    const T* low =
        node.level == 0 ? leaf(node.number) : corner(node.level - 1, int64_t{node.number} * kWide);
    for (int64_t axis = 0; axis < dim; ++axis, low += kWide) {
      const T own = query[axis];
      if (node.level == 0) {
        extend_all(distances, [&](int i) { return low[i] - own; });
      } else {
        const T* high = low + (kWide * dim);
        extend_all(distances, [&](int i) { return gap_to(low[i], high[i], own); });
      }
    }
    return distances;
  }
};

/// As in algorithms/search/select.h.
template <class T, class Keep>
NF_INLINE void for_each_match_in_order(const SearchProblem<T>& problem, const WideView<T>& tree,
                                       const Probe<T>& probe, Sort order, Keep keep) {
  if (!is_finite(probe.site.x)) return;
  allow_interruption();
  tree.for_each_near(
      problem.points.range_of(problem.queries.cloud_of(probe.site.index)),
      problem.queries.row(probe.site.index), order == Sort::distance,
      [&](T distance, int32_t index) { return probe.cutoff.admits(distance, index); },
      [&](T distance, int32_t index) {
        if (problem.keeps(probe, distance, index)) keep(Pair<T>{distance, index});
      });
}

}  // namespace nearfield
