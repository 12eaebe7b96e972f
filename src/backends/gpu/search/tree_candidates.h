#pragma once

#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/search/tree.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// A warp tests the four children of a node against this many queries at once.
inline constexpr int kTreeQueries = kWarpSize / 4;

/// The points of a few leaves as one sequence. Lane i holds the number of the i-th leaf.
template <class T>
class LeafCandidates {
 public:
  NF_DEVICE LeafCandidates(const Site<T>* points, int32_t num_points)
      : points_(points), num_points_(num_points) {}

  NF_DEVICE void add(int32_t leaf) {
    if (lane_id() == size_ / kLeafSize) leaf_ = leaf;
    size_ += kLeafSize;
  }

  NF_DEVICE void clear() { size_ = 0; }

  [[nodiscard]] NF_DEVICE uint32_t size() const { return size_; }

  /// Past the end, a site that matches nothing.
  [[nodiscard]] NF_DEVICE Site<T> operator[](uint32_t at) const {
    const int32_t position = (shuffle(leaf_, at / kLeafSize) * kLeafSize) + (at % kLeafSize);
    if (at >= size_ || position >= num_points_) return {kNaN<T>, kNaN<T>, kNaN<T>, 0};
    return points_[position];
  }

 private:
  const Site<T>* points_;
  int32_t num_points_;
  int32_t leaf_ = 0;
  uint32_t size_ = 0;
};

/// Calls `visit(candidates, queries)` until each of the `active` probes, of which only the first
/// `kTreeQueries` may be, has been shown all points that it might keep: `kBatch` or fewer at a
/// time. The warp walks the tree once for all of them.
template <int kBatch, class T, class Visit>
NF_DEVICE void visit_candidates(const SearchProblem<T>& problem, const TreeView<T>& tree,
                                int64_t /*first_slot*/, const Probe<T>* probes, unsigned active,
                                Visit visit) {
  static_assert(kBatch % kLeafSize == 0);
  const int query = lane_id() % kTreeQueries;
  const int own_child = lane_id() / kTreeQueries;
  Probe<T> probe{};
  Range cloud;  // The points are sorted cloud by cloud, so these are its positions too.
  if (((active >> query) & 1U) != 0 && is_finite(probes[query].site.x)) {
    probe = probes[query];
    cloud = problem.points.range_of(problem.queries.cloud_of(probe.site.index));
  }
  const auto first_leaf = static_cast<int32_t>(cloud.begin / kLeafSize);
  const auto last_leaf = static_cast<int32_t>(ceil_div(cloud.end, kLeafSize) - 1);

  LeafCandidates<T> candidates(tree.points, problem.points.size);
  unsigned interested = 0;
  uint64_t pending = 0;  // four bits a level: the children of the current path that are still to do
  int level = tree.top_level;
  int32_t first_child = 0;  // of the four siblings that the path has reached on `level`
  unsigned hits = 0;        // which queries reach which of the siblings tested last
  bool entering = true;
  while (true) {
    if (entering) {
      const int32_t node = first_child + own_child;
      const bool hit =
          node >= first_leaf >> (2 * level) && node <= last_leaf >> (2 * level) &&
          tree.box(level, node).distance(tree.metric, probe.site) <= probe.cutoff.limit;
      hits = ballot(hit);
      pending |= uint64_t{warp_or(hit ? 1U << own_child : 0)} << (4 * level);
    }
    const bool done = pending == 0;
    if (!done) {
      const int next = pop_bit(pending);
      const int32_t node = ((first_child >> (2 * (next / 4 - level))) & ~3) + (next % 4);
      entering = next >= 4;
      level = entering ? (next / 4) - 1 : 0;
      first_child = entering ? 4 * node : node & ~3;
      if (entering) continue;
      candidates.add(node);
      interested |= (hits >> (kTreeQueries * next)) & ((1U << kTreeQueries) - 1);
    }
    if (done || candidates.size() == kBatch) {
      visit(candidates, interested);
      if (done) return;
      candidates.clear();
      interested = 0;
    }
  }
}

}  // namespace nearfield::gpu
