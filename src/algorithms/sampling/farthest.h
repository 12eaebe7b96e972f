#pragma once

// Farthest point sampling with one cloud per work item. Each node of the tree keeps the best claim
// below it, so a pick only visits the nodes that it is nearer to than that claim's distance.

#include <array>
#include <cstdint>

#include "algorithms/sampling/problem.h"
#include "algorithms/search/tree.h"

namespace nearfield {

/// The claims of one cloud, on the even levels of the tree.
template <class T>
class ClaimTree {
 public:
  struct Node {
    Claim<T> claim;
    int32_t position;
  };

  /// Clouds can share a node, so each moves its own along by its number.
  static int64_t num_nodes(const TreeShape& shape, int64_t num_clouds) {
    return (int64_t{16} * shape.num_blocks) + (((shape.top_level / 2) + 1) * num_clouds);
  }

  NF_HD ClaimTree(const SampleProblem<T>& problem, const TreeView<T>& tree, int64_t cloud,
                  T* distances, Node* nodes)
      : problem_(&problem),
        tree_(&tree),
        cloud_(problem.points.range_of(cloud)),
        distances_(distances),
        nodes_(nodes + cloud) {
    for (int64_t at = cloud_.begin; at < cloud_.end; ++at) {
      distances[at] = Claim<T>::first_distance(tree.points[at]);
    }
    for (int level = 0; level <= tree.wide_top(); level += 2) {
      const Range all = tree.nodes_over(cloud_, level);
      for (int64_t number = all.begin; number < all.end; ++number) refresh(level, number);
    }
  }

  [[nodiscard]] NF_HD Node best() const { return best_child(tree_->wide_top() + 2, 0); }

  [[nodiscard]] NF_HD int32_t position_of(int32_t index) const {
    auto at = static_cast<int32_t>(cloud_.begin);
    while (tree_->points[at].index != index) ++at;
    return at;
  }

  NF_HD void pick(int32_t position) {
    const Site<T> picked = tree_->points[position];
    distances_[position] = Claim<T>::kSpent;
    int level = tree_->wide_top();
    int64_t number = tree_->nodes_over(cloud_, level).begin;
    while (true) {
      const bool changes = number == int64_t{position} >> (4 + (2 * level)) ||
                           tree_->box(level, number).distance(Metric::l2, picked) <
                               node(level, number).claim.distance;
      if (changes && level > 0) {
        level -= 2;
        number = children(level + 2, number).begin;
        continue;
      }
      if (changes) lower(number, picked);
      while (number + 1 == children(level + 2, number / 16).end) {
        if (level == tree_->wide_top()) return;
        level += 2;
        number /= 16;
        refresh(level, number);
      }
      ++number;
    }
  }

 private:
  [[nodiscard]] NF_INLINE Node& node(int level, int64_t number) const {
    return nodes_[(int64_t{16} * tree_->level_starts[level]) +
                  (level / 2 * problem_->points.num_clouds) + number];
  }

  /// Those that hold some of the cloud.
  [[nodiscard]] NF_INLINE Range children(int level, int64_t number) const {
    const Range all = tree_->nodes_over(cloud_, level - 2);
    return {.begin = larger(16 * number, all.begin), .end = smaller(16 * (number + 1), all.end)};
  }

  [[nodiscard]] NF_HD Node best_child(int level, int64_t number) const {
    Node best{};
    const Range below = level == 0 ? tree_->positions_in(number, cloud_) : children(level, number);
    for (int64_t at = below.begin; at < below.end; ++at) {
      const Node child =
          level == 0 ? Node{{distances_[at], tree_->points[at].index}, static_cast<int32_t>(at)}
                     : node(level - 2, at);
      if (child.claim.beats(best.claim)) best = child;
    }
    return best;
  }

  NF_INLINE void refresh(int level, int64_t number) {
    node(level, number) = best_child(level, number);
  }

  NF_INLINE void lower(int64_t leaf, const Site<T>& picked) {
    const Range positions = tree_->positions_in(leaf, cloud_);
    for (int64_t at = positions.begin; at < positions.end; ++at) {
      distances_[at] = smaller(problem_->distance(tree_->points[at], picked), distances_[at]);
    }
    refresh(0, leaf);
  }

  const SampleProblem<T>* problem_;
  const TreeView<T>* tree_;
  Range cloud_;
  T* distances_;
  Node* nodes_;
};

/// Fills a cloud's row. `claims` is a ClaimTree, or has its three functions.
template <class Exec, class T, class Claims>
NF_INLINE void pick_in_turn(const SampleProblem<T>& problem,
                            const typename SampleProblem<T>::Job& job, Claims& claims) {
  int32_t count = 0;
  for (; count < job.m; ++count) {
    allow_interruption();
    auto next = claims.best();
    if (next.claim.distance < 0) break;
    if (count == 0 && job.start >= 0) next = {{0, job.start}, claims.position_of(job.start)};
    problem.write(job, count, next.claim.index);
    claims.pick(next.position);
  }
  problem.pad(job, count);
}

template <class T, class Exec>
void sample_by_tree(Exec& exec, const SampleProblem<T>& problem) {
  // Sorting costs about as much as this many passes over all points.
  constexpr int64_t kFewPicks = 32;
  const TreeOrder order = problem.row_size > kFewPicks ? TreeOrder::curve : TreeOrder::given;
  const auto built =
      Tree<T>::of(build_tree_memory(exec, problem.points, curves_for(exec, problem.points, order)),
                  problem.points.size, Metric::l2);
  const TreeView<T> tree = built.view;
  const int64_t num_clouds = problem.points.num_clouds;
  const auto distance_memory = exec.template scratch<T>(problem.points.size);
  const auto node_memory =
      exec.template scratch<typename ClaimTree<T>::Node>(ClaimTree<T>::num_nodes(tree, num_clouds));
  T* distances = distance_memory.get();
  auto* nodes = node_memory.get();
  exec.for_each(
      "sample_clouds", problem.num_jobs,
      [=] NF_HD(int64_t cloud) {
        ClaimTree<T> claims(problem, tree, cloud, distances, nodes);
        pick_in_turn<Exec>(problem, problem.job(cloud), claims);
      },
      1000 * problem.row_size);
}

template <class Exec>
void portable_farthest_point_sample(const Context& ctx, const SampleArgs& args,
                                    const TensorView& out) {
  Exec exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { sample_by_tree(exec, SampleProblem<T>::of(args, out)); });
}

}  // namespace nearfield
