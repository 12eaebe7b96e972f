#pragma once

// A full block samples each cloud with many coordinates, on the two lowest levels of the wide tree.
// Each leaf and each group of 32 leaves keeps its best claim, so a pick leaves most of them alone.

#include <cstdint>

#include "algorithms/sampling/wide.h"
#include "backends/gpu/sampling/greedy.h"

namespace nearfield::gpu {

/// Clouds can share a leaf or a group, so each moves its own along by its number.
template <class T>
struct WideSampling {
  /// The leaves of a group that a pick reaches.
  struct alignas(8) Reached {
    int32_t group;
    uint32_t leaves;
  };

  SampleProblem<T> problem;
  WideView<T> tree;
  T* distances;  ///< By position.
  Claim<T>* leaves;
  Claim<T>* groups;
  Reached* reached;  ///< As many as there are groups.
};

template <class T>
class WideSampler {
 public:
  static constexpr int kWarps = Executor::kMostThreads / kWarpSize;

  struct Shared {
    Offer<T> board[kWarpSize];
    int32_t num_reached;
  };

  NF_DEVICE WideSampler(const WideSampling<T>& job, Shared& shared, int64_t cloud)
      : job_(job),
        shared_(shared),
        cloud_(job.problem.points.range_of(cloud)),
        all_leaves_(job.tree.nodes_over(cloud_, 0)),
        all_groups_(job.tree.nodes_over(cloud_, 1)),
        leaves_(job.leaves + cloud),
        groups_(job.groups + cloud),
        reached_(job.reached + cloud + all_groups_.begin),
        warp_(warp_id()) {
    if (thread_id() == 0) shared.num_reached = 0;
    sync_block();
  }

  /// Lowers the claims by a pick, or sets them up if that is -1. Returns the best.
  NF_DEVICE Claim<T> apply(int32_t picked) {
    const T* pick = job_.problem.points.row(larger(picked, 0));
    find_reached(picked, pick);
    sync_block();
    const int32_t count = shared_.num_reached;
    for (int32_t first = 0; first < count; first += kWarpSize) {
      const bool present = first + lane_id() < count;
      const auto own = present ? reached_[first + lane_id()] : typename WideSampling<T>::Reached{};
      for (int child = warp_; child < kWide; child += kWarps) {
        for (unsigned left = ballot(((own.leaves >> child) & 1U) != 0); left != 0; left &= left - 1)
          lower((int64_t{shuffle(own.group, lowest_bit(left))} * kWide) + child, picked, pick);
      }
    }
    sync_block();
    if (thread_id() == 0) shared_.num_reached = 0;
    return find_best();
  }

 private:
  /// Marks a group whose claim has to be found again.
  static constexpr int32_t kStale = -1;

  /// Calls `visit(first)` for each 32 of the warp's groups. A lane has `group_at(first, lane)`.
  template <class Visit>
  NF_DEVICE void for_own_groups(Visit visit) const {
    for (int64_t first = all_groups_.begin + warp_; first < all_groups_.end;
         first += kWarps * kWarpSize) {
      visit(first);
    }
  }

  NF_DEVICE static int64_t group_at(int64_t first, int lane) { return first + (kWarps * lane); }

  [[nodiscard]] NF_DEVICE static bool holds(Range range, int64_t at) {
    return at >= range.begin && at < range.end;
  }

  [[nodiscard]] NF_DEVICE bool is_reached(int level, int64_t node, int32_t picked,
                                          const T* pick) const {
    if (!holds(level == 0 ? all_leaves_ : all_groups_, node)) return false;
    if (picked < 0 || job_.tree.boxes == nullptr || level > job_.tree.top_level) return true;
    const Claim<T> best = (level == 0 ? leaves_ : groups_)[node];
    return job_.tree.distance_to(level, node, pick) < best.distance || best.index == picked;
  }

  NF_DEVICE void find_reached(int32_t picked, const T* pick) {
    for_own_groups([&](int64_t first) {
      const bool hit = is_reached(1, group_at(first, lane_id()), picked, pick);
      bool is_stale = false;
      for (unsigned left = ballot(hit); left != 0; left &= left - 1) {
        const int64_t group = group_at(first, lowest_bit(left));
        const unsigned leaves = ballot(is_reached(0, (group * kWide) + lane_id(), picked, pick));
        if (leaves == 0 || lane_id() != lowest_bit(left)) continue;
        reached_[SharedAtomics::add(&shared_.num_reached, 1)] = {static_cast<int32_t>(group),
                                                                 leaves};
        is_stale = true;
      }
      if (is_stale) groups_[group_at(first, lane_id())].index = kStale;
    });
  }

  NF_DEVICE void lower(int64_t leaf, int32_t picked, const T* pick) {
    const int64_t position = (leaf * kWide) + lane_id();
    Claim<T> claim;
    if (holds(cloud_, position)) {
      const T* column = job_.tree.leaf(leaf) + lane_id();
      claim = {picked < 0 ? Claim<T>::first_distance({*column, 0, 0, 0}) : job_.distances[position],
               job_.tree.order[position]};
      if (picked >= 0) {
        T distance = 0;
#pragma unroll 4
        for (int64_t axis = 0; axis < job_.tree.dim; ++axis)
          distance = extend_distance(Metric::l2, distance, column[axis * kWide] - pick[axis]);
        claim.distance =
            claim.index == picked ? Claim<T>::kSpent : smaller(distance, claim.distance);
      }
      job_.distances[position] = claim.distance;
    }
    claim = warp_best(claim);
    if (lane_id() == 0) leaves_[leaf] = claim;
  }

  NF_DEVICE Claim<T> find_best() {
    Claim<T> best;
    for_own_groups([&](int64_t first) {
      const int64_t own = group_at(first, lane_id());
      Claim<T> claim = holds(all_groups_, own) ? groups_[own] : Claim<T>{};
      for (unsigned left = ballot(claim.index == kStale); left != 0; left &= left - 1) {
        const int64_t leaf = (group_at(first, lowest_bit(left)) * kWide) + lane_id();
        const Claim<T> found = warp_best(holds(all_leaves_, leaf) ? leaves_[leaf] : Claim<T>{});
        if (lane_id() == lowest_bit(left)) groups_[own] = claim = found;
      }
      best.include(claim);
    });
    best = warp_best(best);
    if (lane_id() == 0) shared_.board[warp_] = {best.distance, best.index};
    sync_block();
    const Offer<T> offer = shared_.board[lane_id() % kWarps];
    return warp_best(Claim<T>{offer.distance, offer.slot});
  }

  const WideSampling<T>& job_;
  Shared& shared_;
  Range cloud_, all_leaves_, all_groups_;
  Claim<T>* leaves_;
  Claim<T>* groups_;
  typename WideSampling<T>::Reached* reached_;
  int warp_;
};

/// A launch makes some of the picks, and goes on from the earlier ones.
template <class T>
NF_DEVICE void sample_wide_kernel(Block<Executor::kMostThreads> block,
                                  const WideSampling<T>& sampling, Range picks) {
  NF_SHARED(shared, typename WideSampler<T>::Shared);
  const SampleProblem<T>& problem = sampling.problem;
  const auto job = problem.job(block.x);
  WideSampler<T> sampler(sampling, shared, block.x);
  int32_t picked = -1;
  auto count = static_cast<int32_t>(picks.begin);
  if (count > 0) {
    const int64_t last = problem.out.get(job.first_slot + count - 1);
    if (last < 0) return;
    picked = static_cast<int32_t>(last + job.index_base);
  }
  for (; count < job.m; ++count) {
    if (count == picks.end) return;
    const Claim<T> best = sampler.apply(picked);
    if (best.distance < 0) break;
    picked = count == 0 && job.start >= 0 ? job.start : best.index;
    if (thread_id() == 0) problem.write(job, count, picked);
  }
  problem.pad(job, count + thread_id(), block_size());
}

}  // namespace nearfield::gpu
