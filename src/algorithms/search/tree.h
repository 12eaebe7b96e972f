#pragma once

// A tree of boxes over points of up to three coordinates in curve order. It stores no
// links: node n of level l covers the leaves from n * 4^l on. Its even levels alone make a tree
// with 16 children to a node, whose boxes are one BoxBlock.

#include <array>
#include <cstdint>
#include <utility>

#include "algorithms/scratch.h"
#include "algorithms/search/box.h"
#include "algorithms/search/curve.h"
#include "algorithms/search/problem.h"
#include "algorithms/search/row_order.h"

namespace nearfield {

inline constexpr int kLeafSize = 16;

/// Where the levels lie, which follows from the number of points.
struct TreeShape {
  static constexpr int kMaxLevels = 15;

  std::array<int32_t, kMaxLevels + 1> level_starts{};  ///< In blocks. The leaves are level 0.
  int top_level = 0;                                   ///< It has at most four nodes.
  int32_t num_blocks = 0;

  static TreeShape of(int64_t num_points) {
    TreeShape shape;
    int64_t count = ceil_div(num_points, kLeafSize);
    const auto add_level = [&shape](int level, int64_t blocks) {
      shape.num_blocks += static_cast<int32_t>(blocks);
      shape.level_starts.at(level + 1) = shape.num_blocks;
    };
    add_level(0, larger<int64_t>(ceil_div(count, 16), 1));
    for (int level = 0; count > 4; level += 2) {
      shape.top_level = level + (count > 16 ? 2 : 1);
      count = ceil_div(count, 16);
      add_level(level + 1, 4 * ceil_div(count, 16));
      add_level(level + 2, ceil_div(count, 16));
    }
    return shape;
  }

  /// The highest even level: one block.
  [[nodiscard]] NF_INLINE int wide_top() const { return top_level & ~1; }

  /// The nodes of a level that hold some of these positions.
  NF_INLINE static Range nodes_over(Range positions, int level) {
    if (positions.size() <= 0) return {};
    const int bits = 4 + (2 * level);
    return {.begin = positions.begin >> bits, .end = ((positions.end - 1) >> bits) + 1};
  }
};

/// The tree as kernels see it. The points are sorted cloud by cloud, so a cloud's range of indices
/// is also its range of positions. Sites that match nothing fill the last leaf.
template <class T>
struct TreeView : TreeShape {
  const Site<T>* points;
  const Site<T>* queries;
  const BoxBlock<T>* boxes;
  Metric metric;

  [[nodiscard]] NF_INLINE const BoxBlock<T>& block(int level, int64_t number) const {
    return boxes[level_starts[level] + number];
  }

  [[nodiscard]] NF_INLINE Box<T> box(int level, int64_t node) const {
    return block(level, node >> 4).get(static_cast<int>(node & 15));
  }

  /// Calls `visit` with each point that the probe might keep.
  template <class Visit>
  NF_INLINE void walk(int64_t /*slot*/, const Probe<T>& probe, Range cloud, Visit visit) const {
    if (!is_finite(probe.site.x)) return;
    for_each_leaf(
        cloud,
        [&](const Box<T>& box) { return box.distance(metric, probe.site) <= probe.cutoff.limit; },
        [&](Range leaf) {
          for (int64_t at = leaf.begin; at < leaf.end; ++at) visit(points[at]);
        });
  }

  /// Calls `visit` with the cloud's positions in each leaf, under boxes that `reaches` accepts.
  template <class Reaches, class Visit>
  NF_INLINE void for_each_leaf(Range cloud, Reaches reaches, Visit visit) const {
    const Range leaves = nodes_over(cloud, 0);
    int level = top_level;
    int64_t leaf = leaves.begin;
    const auto move_on = [&] {
      leaf = ((leaf >> (2 * level)) + 1) << (2 * level);
      while (level < top_level && (leaf & ((int64_t{4} << (2 * level)) - 1)) == 0) ++level;
    };
    // With a loop of its own for the way there, the lanes of a GPU visit their leaves together.
    while (true) {
      while (leaf < leaves.end) {
        if (!reaches(box(level, leaf >> (2 * level)))) {
          move_on();
        } else if (level == 0) {
          break;
        } else {
          --level;
        }
      }
      if (leaf >= leaves.end) return;
      visit(positions_in(leaf, cloud));
      move_on();
    }
  }

  /// Likewise for a search that narrows as it goes. `reaches(box, rank)` also sets a Pair, and the
  /// sibling whose pair is first in `order` is entered first.
  template <class Reaches, class Visit>
  NF_INLINE void for_each_leaf_in_order(Range cloud, Sort order, Reaches reaches,
                                        Visit visit) const {
    int level = top_level;
    int64_t first_sibling = 0;
    uint64_t done = 0;  // four bits a level
    const auto next_leaf = [&]() -> int64_t {
      while (true) {
        const Range nodes = nodes_over(cloud, level);
        int best = -1;
        Pair<T> best_rank{};
        for (int sibling = 0; sibling < 4; ++sibling) {
          const uint64_t bit = uint64_t{1} << ((4 * level) + sibling);
          const int64_t node = first_sibling + sibling;
          Pair<T> rank{};
          if ((done & bit) != 0 || !nodes.holds(node) || !reaches(box(level, node), rank)) {
            done |= bit;
          } else if (best < 0 || comes_before(order, rank, best_rank)) {
            best = sibling;
            best_rank = rank;
          }
        }
        if (best < 0) {
          if (level == top_level) return -1;
          done &= ~(uint64_t{15} << (4 * level));
          ++level;
          first_sibling = (first_sibling >> 4) << 2;
          continue;
        }
        done |= uint64_t{1} << ((4 * level) + best);
        if (level == 0) return first_sibling + best;
        --level;
        first_sibling = 4 * (first_sibling + best);
      }
    };
    for (int64_t leaf = 0; (leaf = next_leaf()) >= 0;) visit(positions_in(leaf, cloud));
  }

  NF_INLINE static Range positions_in(int64_t leaf, Range cloud) {
    return {.begin = larger(leaf * kLeafSize, cloud.begin),
            .end = smaller((leaf + 1) * kLeafSize, cloud.end)};
  }
};

/// Without the curve, boxes prune next to nothing. That is brute force, which wins on small clouds.
enum class TreeOrder : uint8_t { curve, given };

template <class T, class Exec>
CloudCurves<T> curves_for(Exec& exec, const Clouds<T>& clouds, TreeOrder order) {
  return order == TreeOrder::curve ? curves_through(exec, clouds) : CloudCurves<T>{};
}

/// The sites of a tree's leaves, from the order of the curves.
struct InCurveOrder {
  template <class T, class Exec>
  Scratch<Site<T>> operator()(Exec& exec, const Clouds<T>& clouds, const int32_t* order) const {
    return gather_sites(exec, clouds, order, kLeafSize);
  }
};

/// Along the curves, or without them in the given order.
template <class T, class Exec, class Arrange = InCurveOrder>
Scratch<Site<T>> tree_sites(Exec& exec, const Clouds<T>& clouds, const CloudCurves<T>& curves,
                            Arrange arrange = {}) {
  if (!curves.centres) return gather_sites(exec, clouds, nullptr, kLeafSize);
  return arrange(exec, clouds, curve_order(exec, clouds, curves.view).get());
}

template <class T, class Exec, class Arrange = InCurveOrder>
TreeMemory build_tree_memory(Exec& exec, const Clouds<T>& clouds, const CloudCurves<T>& curves,
                             Arrange arrange = {}) {
  const TreeShape shape = TreeShape::of(clouds.size);
  const auto sorted = tree_sites(exec, clouds, curves, arrange);
  const auto blocks = exec.template scratch<BoxBlock<T>>(shape.num_blocks);
  const int64_t num_leaves = ceil_div(clouds.size, kLeafSize);
  const Site<T>* sites = sorted.get();
  BoxBlock<T>* boxes = blocks.get();
  exec.for_each(
      "tree_leaves", int64_t{16} * shape.level_starts[1],
      [=] NF_HD(int64_t leaf) {
        Box<T> box;
        for (int i = 0; i < kLeafSize && leaf < num_leaves; ++i) {
          box.include(Box<T>::of(sites[(leaf * kLeafSize) + i]));
        }
        boxes[leaf / 16].set(static_cast<int>(leaf % 16), box);
      },
      30);
  for (int level = 0; level < shape.top_level; level += 2) {
    const BoxBlock<T>* children = boxes + shape.level_starts.at(level);
    BoxBlock<T>* parents = boxes + shape.level_starts.at(level + 1);
    BoxBlock<T>* grandparents = boxes + shape.level_starts.at(level + 2);
    exec.for_each(
        "tree_levels", 4 * (grandparents - parents),
        [=] NF_HD(int64_t node) {
          Box<T> whole;
          for (int quarter = 0; quarter < 4; ++quarter) {
            Box<T> box;
            for (int i = 0; i < 4 && node < parents - children; ++i) {
              box.include(children[node].get((4 * quarter) + i));
            }
            parents[node / 4].set(static_cast<int>(4 * (node % 4)) + quarter, box);
            whole.include(box);
          }
          grandparents[node / 16].set(static_cast<int>(node % 16), whole);
        },
        30);
  }
  const auto bytes =
      (num_leaves * kLeafSize * sizeof(Site<T>)) + (shape.num_blocks * sizeof(*boxes));
  return {.sites = sorted, .boxes = blocks, .bytes = static_cast<int64_t>(bytes)};
}

/// Owns the memory behind a TreeView.
template <class T>
struct Tree {
  TreeMemory memory;
  Scratch<Site<T>> queries;
  TreeView<T> view;
  CloudCurves<T> curves{};  ///< If the queries were sorted along those of the points.

  /// Without `queries`, the points are their own.
  static Tree of(const TreeMemory& memory, int64_t num_points, Metric metric,
                 const Scratch<Site<T>>& queries = nullptr) {
    const auto* points = static_cast<const Site<T>*>(memory.sites.get());
    const auto* boxes = static_cast<const BoxBlock<T>*>(memory.boxes.get());
    return {memory,
            queries,
            {TreeShape::of(num_points), points, queries ? queries.get() : points, boxes, metric}};
  }
};

/// Takes the points' part from `built`, unless that is null.
template <class T, class Exec, class Arrange = InCurveOrder>
Tree<T> build_tree(Exec& exec, const SearchProblem<T>& problem, const TreeMemory* built,
                   TreeOrder order = TreeOrder::curve, Arrange arrange = {}) {
  // So few queries gain nothing from following each other.
  constexpr int32_t kFewQueries = 256;
  const bool sorts = order == TreeOrder::curve;
  const bool sorts_queries =
      sorts && !problem.self && problem.queries.largest_cloud() > kFewQueries;
  CloudCurves<T> curves{};
  if (sorts_queries || (sorts && built == nullptr)) curves = curves_through(exec, problem.points);
  const TreeMemory memory =
      built != nullptr ? *built : build_tree_memory(exec, problem.points, curves, arrange);
  if (!sorts_queries) curves = {};
  Tree<T> tree =
      Tree<T>::of(memory, problem.points.size, problem.metric,
                  problem.self ? nullptr : tree_sites(exec, problem.queries, curves, arrange));
  tree.curves = std::move(curves);
  return tree;
}

}  // namespace nearfield
