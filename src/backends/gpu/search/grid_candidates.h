#pragma once

#include <cstdint>

#include "algorithms/search/grid.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// The nine runs around a bucket as one sequence, so that short runs leave no lanes idle. A whole
/// warp makes and reads it together: lane r holds what there is to know about run r.
template <class T>
class RunCandidates {
 public:
  NF_DEVICE RunCandidates(const GridView<T>& grid, uint32_t bucket) : grid_(grid) {
    const int lane = lane_id();
    Run run{0, 0};
    if (lane >= grid.hash.first_run && lane < grid.hash.end_run) run = grid.run(bucket, lane);
    end_ = warp_prefix_sum<GridHash<T>::kRuns>(run.end - run.begin);
    shift_ = run.end - end_;
    end_of_four_ = shuffle(end_, 3);
    end_of_eight_ = shuffle(end_, 7);
    size_ = shuffle(end_, 8);
  }

  [[nodiscard]] NF_DEVICE uint32_t size() const { return size_; }

  /// Past the end, a site that matches nothing.
  [[nodiscard]] NF_DEVICE Site<T> operator[](uint32_t at) const {
    int run = at >= end_of_four_ ? 4 : 0;
    if (at >= shuffle(end_, run + 1)) run += 2;
    if (at >= shuffle(end_, run)) run += 1;
    if (at >= end_of_eight_) run = 8;
    const uint32_t position = at + shuffle(shift_, run);
    if (at >= size_) return {kNaN<T>, kNaN<T>, kNaN<T>, 0};
    return grid_.point(position);
  }

 private:
  const GridView<T>& grid_;
  uint32_t end_;    // of this lane's run in the sequence
  uint32_t shift_;  // from a place in the sequence to the position among the points
  uint32_t end_of_four_, end_of_eight_, size_;
};

/// Calls `visit(candidates, queries)` until each of the `active` probes, which are those of the
/// queries from `first_slot` on, has been shown all points that it might keep: bucket by bucket.
template <int kBatch, class T, class Visit>
NF_DEVICE void visit_candidates(const SearchProblem<T>& /*problem*/, const GridView<T>& grid,
                                int64_t first_slot, const Probe<T>* /*probes*/, unsigned active,
                                Visit visit) {
  const uint32_t bucket =
      ((active >> lane_id()) & 1U) != 0 ? grid.query_buckets[first_slot + lane_id()] : 0;
  while (active != 0) {
    const uint32_t current = shuffle(bucket, lowest_bit(active));
    const unsigned group = ballot(bucket == current) & active;
    active ^= group;
    visit(RunCandidates<T>(grid, current), group);
  }
}

/// The points of one bucket.
template <class T>
struct BucketCandidates {
  const Site<T>* points;
  uint32_t count;

  [[nodiscard]] NF_DEVICE uint32_t size() const { return count; }

  [[nodiscard]] NF_DEVICE Site<T> operator[](uint32_t at) const {
    return at < count ? points[at] : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, 0};
  }
};

/// Goes through the cells around a bucket, and ends at the first that lies beyond the probe's
/// limit.
template <class T, class Visit>
NF_DEVICE void visit_cells_outwards(const SearchProblem<T>& problem, const GridView<T>& grid,
                                    uint32_t bucket, const Probe<T>& probe, Visit visit) {
  const int cell = lane_id();
  const bool is_cell = cell >= 3 * grid.hash.first_run && cell < 3 * grid.hash.end_run;
  const Run run = is_cell ? grid.cell(bucket, cell) : Run{0, 0};
  const T distance = grid.hash.distance_to_cell(problem.metric, probe.site, cell);
  for (bool left = run.end > run.begin;;) {
    left = left && distance <= probe.cutoff.limit;
    const T least = warp_min(left ? distance : kInfinity<T>);
    const int next = lowest_bit(ballot(left && distance == least));
    if (next < 0) return;
    left = left && cell != next;
    visit(BucketCandidates<T>{grid.points + shuffle(run.begin, next),
                              shuffle(run.end - run.begin, next)});
  }
}

/// See long_rows.h.
template <class T, class Visit>
NF_DEVICE void visit_nearest_first(const SearchProblem<T>& problem, const GridView<T>& grid,
                                   int64_t slot, const Probe<T>& probe, Visit visit) {
  visit_cells_outwards(problem, grid, grid.query_buckets[slot], probe, visit);
}

}  // namespace nearfield::gpu
