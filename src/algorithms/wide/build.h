#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "algorithms/scratch.h"
#include "algorithms/wide/order.h"
#include "algorithms/wide/tree.h"

namespace nearfield {

template <class T>
WideView<T> wide_view(const TreeMemory& memory, const Clouds<T>& points, Metric metric) {
  const auto* order = static_cast<const int32_t*>(memory.order.get());
  return {WideShape::of(points.size),
          static_cast<const T*>(memory.sites.get()),
          order,
          static_cast<const T*>(memory.boxes.get()),
          points.dim,
          metric,
          {points, order}};
}

/// Writes the boxes of one level to `boxes`, which the tree reads.
template <class T, class Exec>
void bound_level(Exec& exec, const WideView<T>& tree, int level, int64_t num_nodes, T* boxes) {
  const int64_t dim = tree.dim;
  exec.for_each(
      "bound_nodes", ceil_div(num_nodes, kWide) * kWide * dim,
      [=] NF_HD(int64_t item) {
        const int64_t node = item / dim;
        const int64_t axis = item % dim;
        T low = kInfinity<T>;
        T high = -kInfinity<T>;
        int32_t first = kLargest<int32_t>;
        if (node < num_nodes) {
          const T* lows = (level == 0 ? tree.leaf(node) : tree.corner(level - 1, node * kWide)) +
                          (axis * kWide);
          const T* highs = level == 0 ? lows : lows + (kWide * dim);
          const int32_t* firsts =
              level == 0 ? tree.order + (node * kWide) : tree.first(level - 1, node * kWide);
          for (int i = 0; i < kWide; ++i) {
            low = smaller(lows[i], low);
            high = larger(highs[i], high);
            if (axis == 0 && is_finite(lows[i])) first = smaller(firsts[i], first);
          }
        }
        T* corner = boxes + (tree.corner(level, node) - tree.boxes) + (axis * kWide);
        corner[0] = low;
        corner[kWide * dim] = high;
        if (axis == 0) *const_cast<int32_t*>(tree.first(level, node)) = first;
      },
      40);
}

/// Unless it `prunes`, the points keep their order and get no boxes.
template <class T, class Exec>
TreeMemory build_wide_memory(Exec& exec, const Clouds<T>& clouds, bool prunes = true) {
  const auto order = wide_order(exec, clouds, prunes);
  TreeMemory memory{.sites = transpose_in_blocks<kWide>(exec, clouds, order.get()),
                    .boxes = nullptr,
                    .order = order};
  if (!prunes) return memory;
  const WideShape shape = WideShape::of(clouds.size);
  const int64_t row_bytes = clouds.dim * int64_t{sizeof(T)};
  const int64_t box_bytes = shape.num_blocks() * kWide * ((2 * row_bytes) + 4);
  memory.boxes = exec.template scratch<std::byte>(box_bytes);
  memory.bytes = box_bytes + (ceil_div(clouds.size, kWide) * kWide * (row_bytes + 4));
  const WideView<T> tree = wide_view(memory, clouds, Metric::l2);
  for (int level = 0; level <= shape.top_level; ++level) {
    bound_level(exec, tree, level, WideShape::nodes_over(Range{0, clouds.size}, level).end,
                static_cast<T*>(memory.boxes.get()));
  }
  return memory;
}

/// Whether testing all pairs takes longer than sorting these clouds.
template <class Exec, class T>
bool pays_to_sort(const SearchProblem<T>& problem, const Clouds<T>& sorted) {
  // What one round of sorts costs, in tests of a pair.
  constexpr double kPerPoint = 64;
  constexpr double kPerRound = Exec::kIsCpu ? 0 : 2e7;
  const Clouds<T>& points = problem.points;
  // With many coordinates, a small cloud is too sparse for boxes to prune.
  const int64_t met = points.dim > 16 ? points.size / larger<int64_t>(points.num_clouds, 1) / 4
                                      : points.largest_cloud();
  const auto rounds = static_cast<int>(std::bit_width<uint32_t>(sorted.largest_cloud() / kWide));
  return static_cast<double>(met) * problem.queries.size >
         larger(rounds, 2) * (kPerRound + (kPerPoint * sorted.size));
}

/// Owns the memory behind a WideView.
template <class T>
struct WideTree {
  TreeMemory memory;
  Scratch<int32_t> query_order;
  WideView<T> view;
};

/// Takes the points' part from `built`, unless that is null.
template <class T, class Exec>
WideTree<T> build_wide_tree(Exec& exec, const SearchProblem<T>& problem, const TreeMemory* built,
                            bool always_prunes = false) {
  WideTree<T> tree;
  tree.memory =
      built != nullptr
          ? *built
          : build_wide_memory(exec, problem.points,
                              always_prunes || pays_to_sort<Exec>(problem, problem.points));
  tree.view = wide_view(tree.memory, problem.points, problem.metric);
  if (problem.self) return tree;
  tree.query_order = wide_order(exec, problem.queries,
                                tree.memory.boxes && pays_to_sort<Exec>(problem, problem.queries));
  tree.view.queries = {problem.queries, tree.query_order.get()};
  return tree;
}

}  // namespace nearfield
