#pragma once

// The ClaimTree of algorithms/sampling/farthest.h, with the 16 children of a node in vectors.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/sampling/farthest.h"
#include "backends/cpu/sampling/claim_block.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// The claims of one cloud. Its level 0 is the leaves' points, and level l + 2 the boxes of level
/// l.
template <class T>
class SimdClaimTree {
 public:
  using Node = ClaimTree<T>::Node;
  using Block = ClaimBlock<T, 16>;

  /// Enough for any cloud of that size.
  static int64_t num_blocks(int64_t size) {
    return (size / 15) + (int64_t{2} * TreeShape::kMaxLevels) + 4;
  }

  SimdClaimTree(const TreeView<T>& tree, Range cloud, Block* memory)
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
    const Block& leaf = block(0, number);
    const int lane = leaf.best();
    return {leaf.get(lane), static_cast<int32_t>((16 * number) + lane)};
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
    Block* blocks;
    int64_t first;
  };

  [[nodiscard]] NF_INLINE Block& block(int level, int64_t number) const {
    return levels_[level / 2].blocks[number - levels_[level / 2].first];
  }

  [[nodiscard]] NF_INLINE const Site<T>& site_at(int64_t position) const {
    const auto lane = static_cast<int>(position % kLanes<T>);
    return tree_->points[position - lane + SiteLanes<T>::site_in(lane)];
  }

  NF_INLINE static void refresh(Block& parent, int child, const Block& below) {
    parent.set(child, below.get(below.best()));
  }

  void start(int level, int64_t number) {
    Block& claims = block(level, number);
    for (int child = 0; child < 16; ++child) {
      const int64_t at = (16 * number) + child;
      claims.set(child, {});
      if (level == 0 && cloud_.holds(site_at(at).index)) {
        claims.set(child, {Claim<T>::first_distance(site_at(at)), site_at(at).index});
      } else if (level > 0 && tree_->nodes_over(cloud_, level - 2).holds(at)) {
        refresh(claims, child, block(level - 2, at));
      }
    }
  }

  NF_INLINE void lower_leaf(int64_t leaf) {
    Block& claims = block(0, leaf);
    const Site<T> picked = picked_;
    NF_UNROLL
    for (int at = 0; at < 16; at += kLanes<T>) {
      const auto points = SiteLanes<T>::of(tree_->points + (16 * leaf) + at);
      claims.lower(at, points.x - picked.x, points.y - picked.y, points.z - picked.z);
    }
  }

  void lower(int level, int64_t number) {  // NOLINT(misc-no-recursion)
    Block& claims = block(level, number);
    const BoxBlock<T>& boxes = tree_->block(level - 2, number);
    const int64_t own = position_ >> (2 * level);
    uint64_t left = claims.reached(boxes.low, boxes.high, picked_) |
                    (own / 16 == number ? 1U << (own % 16) : 0);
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

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
