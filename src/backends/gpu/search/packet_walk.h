#pragma once

// A warp walks the tree once for the queries of all its lanes, while their cutoffs tighten. On
// entering a node, lanes are its 16 children, and drop those that are too far from all queries. The
// rest are taken in turn, and then lanes are queries again.

#include <cstdint>

#include "algorithms/search/tree.h"
#include "backends/gpu/search/warp_box.h"

namespace nearfield::gpu {

template <class T>
class PacketWalk {
 public:
  /// For each level of the path, the order of the children that are left.
  struct Shared {
    uint32_t ranks[(TreeShape::kMaxLevels + 1) / 2][kWarpSize];
  };

  /// A lane without a query has a negative limit. It begins with `num_seeds` leaves, which are
  /// `home` and its closest kin. With `skips_coincident`, it leaves out boxes that hold only the
  /// query's place.
  NF_DEVICE PacketWalk(const SearchProblem<T>& problem, const TreeView<T>& tree, Shared& shared,
                       Sort order, const Probe<T>& probe, int32_t home, int num_seeds,
                       bool skips_coincident)
      : problem_(problem),
        tree_(tree),
        ranks_(&shared.ranks[0][lane_id()]),
        order_(order),
        home_(home),
        num_seeds_(num_seeds),
        skips_coincident_(skips_coincident),
        level_(tree.wide_top() + 2) {
    if (probe.cutoff.limit >= 0 && probe.begin < probe.cutoff.end) {
      queries_ = Box<T>::of(probe.site);
      first_ = probe.begin;
      last_ = probe.cutoff.end - 1;
    }
    queries_ = warp_union(queries_);
    all_first_ = warp_min(first_);
    all_last_ = warp_max(last_);
  }

  /// Whether the leaf that `next` returned is the last of the seeds.
  [[nodiscard]] NF_DEVICE bool ends_seeds() const { return seeds_done_ == num_seeds_ && !begun_; }

  /// Whether all of a leaf belongs to this lane's cloud.
  [[nodiscard]] NF_DEVICE bool owns(int32_t leaf) const {
    return leaf * kLeafSize >= first_ && (leaf * kLeafSize) + kLeafSize - 1 <= last_;
  }

  /// The next leaf, or -1 at the end. Sets whether this lane wants it; a seed may have no takers.
  NF_DEVICE int32_t next(const Probe<T>& probe, bool& wanted) {
    if (seeds_done_ < num_seeds_) {
      const int32_t leaf = home_ ^ seeds_done_++;
      wanted = covers(0, leaf, first_, last_);
      return leaf;
    }
    if (!begun_) {
      begun_ = true;
      if (all_last_ < 0) return -1;
      enter(0, probe, last_ >= 0);
    }
    while (true) {
      uint32_t& own_rank = ranks_[level_ / 2 * kWarpSize];
      const uint32_t best = warp_min(own_rank);
      if (best == kNoChild) {
        if (level_ == tree_.wide_top()) return -1;
        level_ += 2;
        block_ >>= 4;
        boxes_ = &tree_.block(level_, block_);
        continue;
      }
      if (own_rank == best) own_rank = kNoChild;
      const auto child = static_cast<int>(best % 16);
      const int32_t node = (16 * block_) + child;
      const Box<T> box = boxes_->get(child);
      if (tree_.metric == Metric::l2 && !skips_coincident_) {
        wanted = probe.cutoff.admits(box.distance(Metric::l2, probe.site), box.first);
      } else {
        wanted = probe.cutoff.admits(box.distance(tree_.metric, probe.site), box.first) &&
                 !(skips_coincident_ && box.holds_only(probe.site));
      }
      if (problem_.points.num_clouds > 1) wanted = wanted && covers(level_, node, first_, last_);
      if (!warp_any(wanted)) continue;
      if (level_ == 0) return node;
      enter(node, probe, wanted);
    }
  }

 private:
  static constexpr uint32_t kNoChild = 0xffffffffU;

  NF_DEVICE static bool covers(int level, int32_t node, int32_t first, int32_t last) {
    return node >= (first >> 4) >> (2 * level) && node <= (last >> 4) >> (2 * level);
  }

  /// The top bits of a distance, which sort like it.
  NF_DEVICE static uint32_t coarse(T distance) {
    return static_cast<uint32_t>(bits_of(distance) >> (8 * (sizeof(T) - 4)));
  }

  /// Orders the children for the query that reaches farthest. So no query that has just come from
  /// far away is led past all the points that lie on its way.
  NF_DEVICE void enter(int32_t block, const Probe<T>& probe, bool wanted) {
    level_ -= 2;
    block_ = block;
    const int child = lane_id() % 16;
    const int32_t node = (16 * block) + child;
    boxes_ = &tree_.block(level_, block);
    const Box<T> box = boxes_->get(child);
    const T limit = wanted ? probe.cutoff.limit : -1;
    const T reach = warp_farthest(limit);
    uint32_t rank = static_cast<uint32_t>(box.first) * 2;
    if (order_ == Sort::distance) {
      const int leader = lowest_bit(ballot(limit == reach));
      const Site<T> from{shuffle(probe.site.x, leader), shuffle(probe.site.y, leader),
                         shuffle(probe.site.z, leader), 0};
      rank = coarse(box.distance(Metric::l2, from));
    }
    const bool is_seed = level_ == 0 && (node ^ home_) < num_seeds_;
    const T gap = tree_.metric == Metric::l2 ? box.distance(Metric::l2, queries_)
                                             : box.distance(tree_.metric, queries_);
    const bool near = covers(level_, node, all_first_, all_last_) && !is_seed &&
                      box.first != kLargest<int32_t> && gap <= reach;
    ranks_[level_ / 2 * kWarpSize] = near ? (rank & ~15U) | child : kNoChild;
  }

  const SearchProblem<T>& problem_;
  const TreeView<T>& tree_;
  uint32_t* ranks_;
  Sort order_;
  Box<T> queries_;
  int32_t first_ = kLargest<int32_t>, last_ = -1;  // the positions of this lane's cloud
  int32_t all_first_, all_last_;
  int32_t home_;
  int num_seeds_;
  int seeds_done_ = 0;
  bool begun_ = false;
  bool skips_coincident_;
  int level_;
  int32_t block_ = 0;
  const BoxBlock<T>* boxes_ = nullptr;  // of that block
};

}  // namespace nearfield::gpu
