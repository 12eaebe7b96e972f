#pragma once

// A few queries that follow each other walk the wide tree together, so that a leaf comes from
// memory once for all that want it.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/wide/tree.h"
#include "backends/cpu/search/row_writer.h"
#include "backends/cpu/search/tiles.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

inline constexpr int kWideGroup = 16;

/// The distances of one query to the points of a leaf or to the boxes of a block.
template <class T>
using WideDistances = std::array<Vec<T>, kWide / kLanes<T>>;

/// Calls `visit(query, leaf, distances, near)`, where `near` has a bit for each point that lies in
/// the query's cloud and within its limit. `visit` may narrow the probes.
template <class T, Metric kMetric, class Visit>
class WideWalk {
 public:
  /// A probe with a negative limit takes no part.
  WideWalk(const SearchProblem<T>& problem, const WideView<T>& tree, const Probe<T>* probes,
           int size, Sort order, Visit visit)
      : tree_(&tree), probes_(probes), order_(order), visit_(visit) {
    uint32_t takers = 0;
    for (int q = 0; q < size; ++q) {
      clouds_[q] = probes[q].cloud();
      if (probes[q].cutoff.limit < 0 || !is_finite(probes[q].site.x) || clouds_[q].size() == 0)
        continue;
      queries_[q] = problem.queries.row(probes[q].site.index);
      takers |= 1U << q;
      has_one_cloud_ = has_one_cloud_ && (all_.end == 0 || all_.end == clouds_[q].end);
      all_ = {.begin = smaller(clouds_[q].begin, all_.begin),
              .end = larger(clouds_[q].end, all_.end)};
    }
    if (takers == 0) return;
    if (tree.boxes != nullptr) {
      const WideShape::Node root = tree.root_of(all_);
      enter(root.level, root.number, takers);
      return;
    }
    const Range leaves = tree.nodes_over(all_, 0);
    for (int64_t leaf = leaves.begin; leaf < leaves.end; ++leaf) measure(leaf, takers);
  }

 private:
  static constexpr int kVectors = kWide / kLanes<T>;
  /// Enough sums at once to hide the time that each addition takes.
  static constexpr int kTogether = std::clamp(8 / kVectors, 1, 4);

  [[nodiscard]] NF_INLINE uint32_t within(const WideDistances<T>& distances, int q) const {
    const Vec<T> limit = broadcast(probes_[q].cutoff.limit);
    uint32_t near = 0;
    NF_UNROLL
    for (int v = 0; v < kVectors; ++v) near |= at_most(distances[v], limit) << (v * kLanes<T>);
    return near;
  }

  template <int kQueries = kTogether>
  NF_INLINE void measure(int64_t leaf, uint32_t takers) {
    while (std::popcount(takers) >= kQueries) {
      std::array<int, kQueries> numbers;
      std::array<const T*, kQueries> queries;
      NF_UNROLL
      for (int i = 0; i < kQueries; ++i, takers &= takers - 1) {
        numbers[i] = std::countr_zero(takers);
        queries[i] = queries_[numbers[i]];
      }
      DistanceTile<T, kQueries, kVectors> tile;
      tile.template compute<kMetric>(tree_->leaf(leaf), queries, tree_->dim);
      NF_UNROLL
      for (int i = 0; i < kQueries; ++i) {
        if (const uint32_t near = within(tile.distances[i], numbers[i])) {
          report(numbers[i], leaf, tile.distances[i], near);
        }
      }
    }
    if constexpr (kQueries > 1) measure<1>(leaf, takers);
  }

  __attribute__((noinline)) void report(int q, int64_t leaf, WideDistances<T> distances,
                                        uint32_t near) {
    near &= tree_->bits_among(clouds_[q], leaf);
    if (near != 0) visit_(q, leaf, distances, near);
  }

  [[nodiscard]] NF_INLINE WideDistances<T> to_boxes(const T* low, const T* query) const {
    WideDistances<T> distances{};
    const T* high = low + (kWide * tree_->dim);
    for (int64_t axis = 0; axis < tree_->dim; ++axis) {
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = (axis * kWide) + (v * kLanes<T>);
        const Vec<T> gap = lane_max(
            lane_max(load(low + at) - query[axis], query[axis] - load(high + at)), Vec<T>{});
        const Vec<T> term = kMetric == Metric::l2 ? gap * gap : gap;
        distances[v] = kMetric == Metric::linf ? lane_max(distances[v], term) : distances[v] + term;
      }
    }
    return distances;
  }

  void enter(int level, int64_t node, uint32_t takers) {  // NOLINT(misc-no-recursion)
    if (level == 0) {
      measure(node, takers);
      return;
    }
    allow_interruption();
    const T* corners = tree_->corner(level - 1, node * kWide);
    const int32_t* firsts = tree_->first(level - 1, node * kWide);
    std::array<std::array<T, kWide>, kWideGroup> distances;
    std::array<uint32_t, kWideGroup> near{};  // a bit for each child
    uint32_t any = 0;
    WideDistances<T> sums{};
    for (; takers != 0; takers &= takers - 1) {
      const int q = std::countr_zero(takers);
      const WideDistances<T> own = to_boxes(corners, queries_[q]);
      store(distances[q].data(), own);
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] += own[v];
      near[q] = within(own, q);
      if (!has_one_cloud_)
        near[q] &= tree_->bits_among(tree_->nodes_over(clouds_[q], level - 1), node);
      any |= near[q];
    }
    any &= tree_->bits_among(tree_->nodes_over(all_, level - 1), node);

    // The child's number takes the place of a rank's last bits.
    std::array<uint64_t, kWide> ranks;
    int count = 0;
    for (; any != 0; any &= any - 1) {
      const int child = std::countr_zero(any);
      const uint64_t rank = order_ == Sort::index
                                ? firsts[child]
                                : bits_of(sums[child / kLanes<T>][child % kLanes<T>]);
      ranks[count++] = (rank & -uint64_t{kWide}) | child;
    }
    if (order_ != Sort::none) std::sort(ranks.begin(), ranks.begin() + count);
    for (int i = 0; i < count; ++i) {
      const auto child = static_cast<int>(ranks[i] % kWide);
      uint32_t wanted = 0;
      NF_UNROLL
      for (int q = 0; q < kWideGroup; q += kLanes<uint32_t>)
        wanted |= mask_of(load(&near[q]) << (kWide - 1 - child)) << q;
      for (uint32_t left = order_ != Sort::none ? wanted : 0; left != 0; left &= left - 1) {
        const int q = std::countr_zero(left);
        wanted ^= uint32_t{!probes_[q].cutoff.admits(distances[q][child], firsts[child])} << q;
      }
      if (wanted != 0) enter(level - 1, (node * kWide) + child, wanted);
    }
  }

  const WideView<T>* tree_;
  const Probe<T>* probes_;
  Sort order_;
  Visit visit_;
  std::array<const T*, kWideGroup> queries_{};
  std::array<Range, kWideGroup> clouds_{};
  Range all_{.begin = kLargest<int64_t>, .end = 0};
  bool has_one_cloud_ = true;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
