#pragma once

// The sampling of algorithms/sampling/farthest.h, with the 16 children of a node in vectors.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/sampling/farthest.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/search/lanes.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// The claims of a node's children, or of a leaf's points in the order of their lanes.
template <class T>
struct ClaimBlock {
  std::array<T, 16> distance;
  std::array<int32_t, 16> index;

  [[nodiscard]] NF_INLINE int best() const {
    Vec<T> most = load(distance.data());
    NF_UNROLL
    for (int at = kLanes<T>; at < 16; at += kLanes<T>) most = lane_max(most, load(&distance[at]));
    most = max_in_all_lanes<T>(most);
    LaneMask tied = 0;
    NF_UNROLL
    for (int at = 0; at < 16; at += kLanes<T>) tied |= at_most(most, load(&distance[at])) << at;
    int first = std::countr_zero(tied);
    while ((tied &= tied - 1) != 0) {
      if (index[std::countr_zero(tied)] < index[first]) first = std::countr_zero(tied);
    }
    return first;
  }
};

/// The claims of one cloud. Its level 0 is the leaves' points, and level l + 2 the boxes of level
/// l.
template <class T>
class SimdClaimTree {
 public:
  using Node = ClaimTree<T>::Node;

  /// Enough for any cloud of that size.
  static int64_t num_blocks(int64_t size) {
    return (size / 15) + (int64_t{2} * TreeShape::kMaxLevels) + 4;
  }

  SimdClaimTree(const TreeView<T>& tree, Range cloud, ClaimBlock<T>* memory)
      : tree_(&tree), cloud_(cloud), top_(tree.wide_top() + 2) {
    for (int level = 0; level <= top_; level += 2) {
      const Range blocks = tree.nodes_over(cloud, level);
      levels_[level / 2] = {.blocks = memory, .first = blocks.begin};
      memory += blocks.size();
      for (int64_t number = blocks.begin; number < blocks.end; ++number) start(level, number);
    }
  }

  [[nodiscard]] Node best() const {
    int64_t number = 0;
    for (int level = top_; level > 0; level -= 2)
      number = (16 * number) + block(level, number).best();
    const ClaimBlock<T>& leaf = block(0, number);
    const int lane = leaf.best();
    return {{leaf.distance[lane], leaf.index[lane]}, static_cast<int32_t>((16 * number) + lane)};
  }

  [[nodiscard]] int32_t position_of(int32_t index) const {
    int64_t at = cloud_.begin / 16 * 16;
    while (block(0, at / 16).index[at % 16] != index) ++at;
    return static_cast<int32_t>(at);
  }

  void pick(int32_t position) {
    block(0, position / 16).distance[position % 16] = Claim<T>::kSpent;
    picked_ = site_at(position);
    position_ = position;
    lower(top_, 0);
  }

 private:
  struct Level {
    ClaimBlock<T>* blocks;
    int64_t first;
  };

  [[nodiscard]] NF_INLINE ClaimBlock<T>& block(int level, int64_t number) const {
    return levels_[level / 2].blocks[number - levels_[level / 2].first];
  }

  [[nodiscard]] NF_INLINE const Site<T>& site_at(int64_t position) const {
    const auto lane = static_cast<int>(position % kLanes<T>);
    return tree_->points[position - lane + SiteLanes<T>::site_in(lane)];
  }

  NF_INLINE void refresh(ClaimBlock<T>& parent, int child, const ClaimBlock<T>& below) const {
    const int best = below.best();
    parent.distance[child] = below.distance[best];
    parent.index[child] = below.index[best];
  }

  void start(int level, int64_t number) {
    ClaimBlock<T>& claims = block(level, number);
    for (int child = 0; child < 16; ++child) {
      const int64_t at = (16 * number) + child;
      claims.distance[child] = Claim<T>::kSpent;
      claims.index[child] = kLargest<int32_t>;
      if (level == 0 && cloud_.holds(site_at(at).index)) {
        claims.distance[child] = Claim<T>::first_distance(site_at(at));
        claims.index[child] = site_at(at).index;
      } else if (level > 0 && tree_->nodes_over(cloud_, level - 2).holds(at)) {
        refresh(claims, child, block(level - 2, at));
      }
    }
  }

  NF_INLINE void lower_leaf(int64_t leaf) {
    ClaimBlock<T>& claims = block(0, leaf);
    const Site<T> picked = picked_;
    NF_UNROLL
    for (int at = 0; at < 16; at += kLanes<T>) {
      const auto points = SiteLanes<T>::of(tree_->points + (16 * leaf) + at);
      const Vec<T> now = distances_of<T>(Metric::l2, points.x - picked.x, points.y - picked.y,
                                         points.z - picked.z);
      const Vec<T> before = load(&claims.distance[at]);
      store(&claims.distance[at], now < before ? now : before);
    }
  }

  void lower(int level, int64_t number) {  // NOLINT(misc-no-recursion)
    ClaimBlock<T>& claims = block(level, number);
    std::array<T, 16> distances;
    box_distances(Metric::l2, tree_->block(level - 2, number), picked_, distances.data());
    LaneMask far = 0;
    NF_UNROLL
    for (int at = 0; at < 16; at += kLanes<T>) {
      far |= at_most(load(&claims.distance[at]), load(&distances[at])) << at;
    }
    const int64_t own = position_ >> (2 * level);
    LaneMask left = (~far & 0xffffU) | (own / 16 == number ? 1U << (own % 16) : 0);
    for (; left != 0; left &= left - 1) {
      const int child = std::countr_zero(left);
      const int64_t node = (16 * number) + child;
      level == 2 ? lower_leaf(node) : lower(level - 2, node);
      refresh(claims, child, block(level - 2, node));
    }
  }

  Site<T> picked_{};
  const TreeView<T>* tree_;
  Range cloud_;
  int top_;
  std::array<Level, (TreeShape::kMaxLevels / 2) + 2> levels_{};
  int64_t position_ = 0;
};

template <class T>
void sample_clouds(Executor& exec, const SampleProblem<T>& problem) {
  // Sorting costs about as much as this many passes over all points.
  constexpr int64_t kFewPicks = 6 * kLanes<T>;
  const TreeOrder order = problem.row_size > kFewPicks ? TreeOrder::curve : TreeOrder::given;
  const auto tree =
      Tree<T>::of(build_tree_memory(exec, problem.points, order), problem.points.size, Metric::l2);
  int64_t largest = 1;
  for (int64_t cloud = 0; cloud < problem.num_jobs; ++cloud) {
    largest = larger(problem.points.range_of(cloud).size(), largest);
  }
  // More threads would only wait for the largest cloud, and each needs room for it.
  const Tasks tasks = exec.plan(problem.num_jobs, ceil_div(256, problem.row_size),
                                ceil_div(problem.points.size, largest));
  const int64_t share = SimdClaimTree<T>::num_blocks(largest);
  const auto memory = exec.scratch<ClaimBlock<T>>(share * tasks.num_workers);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      const auto job = problem.job(cloud);
      SimdClaimTree<T> claims(tree.view, job.cloud, memory.get() + (share * worker));
      pick_in_turn<Executor>(problem, job, claims);
    }
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA

namespace nearfield::cpu::NF_ISA {

inline void farthest_point_sample(const Context& ctx, const SampleArgs& args,
                                  const TensorView& out) {
  if (args.points.points.shape(-1) > 3) {
    portable_kernels().farthest_point_sample(ctx, args, out);
    return;
  }
  Executor exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { sample_clouds(exec, SampleProblem<T>::of(args, out)); });
}

}  // namespace nearfield::cpu::NF_ISA
