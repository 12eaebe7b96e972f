#pragma once

// As ClaimList, for points with more than three coordinates.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/sampling/farthest.h"
#include "algorithms/sampling/wide.h"
#include "backends/cpu/sampling/claim_block.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// It takes a point's index for its position.
template <class T>
class WideClaims {
 public:
  using Node = ClaimTree<T>::Node;
  /// Each node has one, for its children or its points.
  using Block = ClaimBlock<T, kWide>;

  /// A cloud may begin and end within a node of each level.
  static int64_t num_blocks(int64_t size) {
    return (size / (kWide - 1)) + (int64_t{2} * WideShape::kMaxLevels);
  }

  WideClaims(const WideView<T>& tree, Range cloud, Block* blocks)
      : tree_(&tree), cloud_(cloud), root_(tree.root_of(cloud)), blocks_(blocks) {
    if (cloud.size() == 0) return;
    int64_t used = 0;
    for (int level = 0; level <= root_.level; ++level) {
      const Range nodes = tree.nodes_over(cloud, level);
      offsets_[level] = used - nodes.begin;
      used += nodes.size();
      for (int64_t node = nodes.begin; node < nodes.end; ++node) fill(level, node);
    }
    best_ = best_in(root_.level, root_.number);
  }

  [[nodiscard]] Node best() const { return {best_, best_.index}; }
  [[nodiscard]] static int32_t position_of(int32_t index) { return index; }

  void pick(int32_t index) {
    lower(root_.level, root_.number, tree_->queries.clouds.row(index), index);
    best_ = best_in(root_.level, root_.number);
  }

 private:
  static constexpr int kVectors = kWide / kLanes<T>;
  using Distances = std::array<Vec<T>, kVectors>;

  [[nodiscard]] NF_INLINE Block& block(int level, int64_t node) const {
    return blocks_[offsets_[level] + node];
  }

  [[nodiscard]] NF_INLINE Claim<T> best_in(int level, int64_t node) const {
    return block(level, node).get(block(level, node).best());
  }

  void fill(int level, int64_t node) {
    const uint32_t own =
        tree_->bits_among(level == 0 ? cloud_ : tree_->nodes_over(cloud_, level - 1), node);
    for (int child = 0; child < kWide; ++child) {
      const int64_t below = (node * kWide) + child;
      Claim<T> claim;
      if (((own >> child) & 1U) != 0) {
        claim = level > 0 ? best_in(level - 1, below)
                          : Claim<T>{Claim<T>::first_distance({tree_->leaf(node)[child], 0, 0, 0}),
                                     tree_->order[below]};
      }
      block(level, node).set(child, claim);
    }
  }

  /// To the points of a leaf, or with `kBoxes` to the boxes of a block.
  template <bool kBoxes>
  NF_INLINE Distances distances_to(const T* low, const T* pick) const {
    Distances sums{};
    const int64_t dim = tree_->dim;
    for (int64_t axis = 0; axis < dim; ++axis, low += kWide) {
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> below = load(low + (v * kLanes<T>)) - pick[axis];
        if constexpr (kBoxes) {
          const Vec<T> above = pick[axis] - load(low + (kWide * dim) + (v * kLanes<T>));
          const Vec<T> gap = lane_max(lane_max(below, above), Vec<T>{});
          sums[v] += gap * gap;
        } else {
          sums[v] += below * below;
        }
      }
    }
    return sums;
  }

  void lower(int level, int64_t node, const T* pick, int32_t index) {  // NOLINT(misc-no-recursion)
    Block& claims = block(level, node);
    uint32_t holders = 0;
    NF_UNROLL
    for (int at = 0; at < kWide; at += kLanes<int32_t>)
      holders |= mask_of(load(&claims.index[at]) == index) << at;
    if (level == 0) {
      const Distances now = distances_to<false>(tree_->leaf(node), pick);
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) claims.lower(v * kLanes<T>, now[v]);
      if (holders != 0) claims.distance[std::countr_zero(holders)] = Claim<T>::kSpent;
      return;
    }
    const Distances gaps = tree_->boxes != nullptr
                               ? distances_to<true>(tree_->corner(level - 1, node * kWide), pick)
                               : Distances{};
    uint32_t left = holders;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) left |= claims.above(v * kLanes<T>, gaps[v]);
    for (; left != 0; left &= left - 1) {
      const int child = std::countr_zero(left);
      lower(level - 1, (node * kWide) + child, pick, index);
      claims.set(child, best_in(level - 1, (node * kWide) + child));
    }
  }

  const WideView<T>* tree_;
  Range cloud_;
  WideShape::Node root_;
  Block* blocks_;
  std::array<int64_t, WideShape::kMaxLevels> offsets_{};
  Claim<T> best_;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
