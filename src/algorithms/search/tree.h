#pragma once

// A tree of boxes over points in curve order, for searches with no single radius. It stores no
// links: node n of level l covers the leaves from n * 4^l on.

#include <array>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/search/curve.h"
#include "algorithms/search/problem.h"

namespace nearfield {

template <class T>
struct Box {
  std::array<T, 3> low{kInfinity<T>, kInfinity<T>, kInfinity<T>};
  std::array<T, 3> high{-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};

  /// NaN bounds leave it as it is.
  NF_INLINE void include(const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = smaller(other.low[axis], low[axis]);
      high[axis] = larger(other.high[axis], high[axis]);
    }
  }

  /// At most the distance to any point inside.
  [[nodiscard]] NF_INLINE T distance(Metric metric, const Site<T>& site) const {
    const auto gap = [&](int axis, T at) {
      return larger(larger(low[axis] - at, at - high[axis]), T{0});
    };
    return distance_of(metric, gap(0, site.x), gap(1, site.y), gap(2, site.z));
  }
};

/// The tree as kernels see it.
template <class T>
struct TreeView {
  static constexpr int kLeafSize = 16;
  static constexpr int kFanOutBits = 2;
  static constexpr int kMaxLevels = 15;

  const Site<T>* points;
  const Site<T>* queries;
  const Box<T>* boxes;
  std::array<int32_t, kMaxLevels> level_starts;  ///< In `boxes`; the leaves are level 0.
  int top_level;
  Metric metric;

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

  /// Calls `visit` with the positions of each leaf of the cloud, under boxes that `reaches`
  /// accepts.
  template <class Reaches, class Visit>
  NF_INLINE void for_each_leaf(Range cloud, Reaches reaches, Visit visit) const {
    const int64_t end_leaf = ceil_div(cloud.end, kLeafSize);
    int level = top_level;
    for (int64_t leaf = cloud.begin / kLeafSize; leaf < end_leaf;) {
      const int64_t node = leaf >> (level * kFanOutBits);
      if (reaches(boxes[level_starts[level] + node])) {
        if (level > 0) {
          --level;
          continue;
        }
        visit(Range{.begin = leaf * kLeafSize, .end = smaller((leaf + 1) * kLeafSize, cloud.end)});
      }
      leaf = (node + 1) << (level * kFanOutBits);
      while (level < top_level && leaf % (int64_t{1} << ((level + 1) * kFanOutBits)) == 0) ++level;
    }
  }
};

/// Owns the memory behind a TreeView.
template <class T>
struct Tree {
  Scratch<Site<T>> points;
  Scratch<Site<T>> queries;
  Scratch<Box<T>> boxes;
  TreeView<T> view;
};

template <class T, class Exec>
Tree<T> build_tree(Exec& exec, const SearchProblem<T>& problem) {
  using View = TreeView<T>;
  constexpr int64_t kFanOut = 1 << View::kFanOutBits;
  const auto points = sort_along_curve(exec, problem.points);
  const auto queries = problem.self ? points : sort_along_curve(exec, problem.queries);
  const int64_t size = problem.points.size;
  const int64_t num_leaves = ceil_div(size, View::kLeafSize);
  const auto boxes = exec.template scratch<Box<T>>((2 * num_leaves) + View::kMaxLevels);
  View view{.points = points.get(),
            .queries = queries.get(),
            .boxes = boxes.get(),
            .level_starts = {},
            .top_level = 0,
            .metric = problem.metric};

  const Site<T>* sites = points.get();
  Box<T>* children = boxes.get();
  exec.for_each(
      "tree_leaves", num_leaves,
      [=] NF_HD(int64_t leaf) {
        Box<T> box;
        for (int64_t i = leaf * View::kLeafSize; i < smaller((leaf + 1) * View::kLeafSize, size);
             ++i) {
          const std::array<T, 3> at{sites[i].x, sites[i].y, sites[i].z};
          box.include({.low = at, .high = at});
        }
        children[leaf] = box;
      },
      30);
  for (int64_t count = num_leaves; count > kFanOut; count = ceil_div(count, kFanOut)) {
    exec.for_each(
        "tree_level", ceil_div(count, kFanOut),
        [=] NF_HD(int64_t node) {
          Box<T> box;
          for (int64_t i = node * kFanOut; i < smaller((node + 1) * kFanOut, count); ++i) {
            box.include(children[i]);
          }
          children[count + node] = box;
        },
        10);
    children += count;
    view.level_starts[++view.top_level] = static_cast<int32_t>(children - boxes.get());
  }
  return {.points = points, .queries = queries, .boxes = boxes, .view = view};
}

}  // namespace nearfield
