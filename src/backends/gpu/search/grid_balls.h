#pragma once

// The rows of a ball query that the scan has given up on, from the grid. A warp takes one. It
// collects the hits, and whenever they are many keeps those with the lowest indices.

#include <cstdint>

#include "algorithms/search/ball_query.h"
#include "backends/gpu/search/grid_candidates.h"
#include "backends/gpu/search/sort_hits.h"

namespace nearfield::gpu {

inline constexpr int kBallWarps = 2;
/// With float64, a block then takes nearly 64 KB of shared memory.
inline constexpr int kLongestGridBall = 896;

template <class T>
class GridBall {
 public:
  using Hit = Packed<Pair<T>>;

  /// The hits that a warp needs room for.
  NF_INLINE static int room(int64_t k) {
    return larger(4 * static_cast<int>(ceil_div(k, 2)), 3 * kWarpSize) + kWarpSize;
  }

  NF_DEVICE GridBall(const SearchProblem<T>& problem, const FixedRows<T>& rows, Hit* hits,
                     int32_t query)
      : problem_(problem),
        rows_(rows),
        hits_(hits),
        probe_(problem.probe(problem.queries.site(query))),
        k_(static_cast<int>(rows.k)) {}

  NF_DEVICE void search(const GridView<T>& grid) {
    constexpr uint32_t kFewCandidates = 1024;
    const uint32_t bucket =
        grid.hash.bucket_of(probe_.site, problem_.queries.cloud_of(probe_.site.index));
    const RunCandidates<T> all(grid, bucket);
    if (all.size() <= kFewCandidates) return add<false>(all);
    visit_cells_outwards(problem_, grid, bucket, probe_, [this](const auto& cell) {
      add<true>(cell);
      if (size_ > k_) cut();
    });
  }

  NF_DEVICE void write() {
    cut();
    const int32_t query = probe_.site.index;
    write_hits<T>(rows_, hits_, size_, query * rows_.k, rows_.index_base(probe_), false, 0);
    pad_ball(problem_, rows_, query, size_, lane_id(), kWarpSize);
    if (lane_id() == 0) rows_.scanned[query] = size_;
  }

 private:
  /// With `kRising` indices, it ends at the first that the row has no use for.
  template <bool kRising, class Candidates>
  NF_DEVICE void add(const Candidates& candidates) {
    Site<T> coming = candidates[lane_id()];
    for (uint32_t first = 0; first < candidates.size(); first += kWarpSize) {
      const Site<T> point = coming;
      coming = candidates[first + kWarpSize + lane_id()];
      Pair<T> pair{0, point.index};
      const bool hit = problem_.matches(probe_, point, pair.distance);
      const unsigned lanes = ballot(hit);
      if (hit) hits_[size_ + count_ones(lanes & lower_lanes())] = {pair};
      size_ += count_ones(lanes);
      if (size_ > room(k_) - kWarpSize) cut();
      if (kRising && warp_any(point.index >= probe_.cutoff.end)) return;
    }
  }

  NF_DEVICE void cut() {
    if (size_ > 0) sort_hits(hits_, size_, Sort::index);
    if (size_ < k_) return;
    size_ = k_;
    probe_.cutoff.end = hits_[k_ - 1].index + 1;
  }

  const SearchProblem<T>& problem_;
  const FixedRows<T>& rows_;
  Hit* hits_;
  Probe<T> probe_;
  int k_;
  int size_ = 0;
};

template <class T>
NF_DEVICE void grid_balls_kernel(Block<kBallWarps * kWarpSize> block,
                                 const SearchProblem<T>& problem, const GridView<T>& grid,
                                 const FixedRows<T>& rows) {
  auto* hits =
      dynamic_shared<typename GridBall<T>::Hit>() + (warp_id() * GridBall<T>::room(rows.k));
  const int64_t query = (int64_t{block.x} * kBallWarps) + warp_id();
  if (query >= problem.queries.size || rows.is_finished(query)) return;
  GridBall<T> ball(problem, rows, hits, static_cast<int32_t>(query));
  ball.search(grid);
  ball.write();
}

}  // namespace nearfield::gpu
