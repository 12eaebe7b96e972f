#pragma once

// A block picks among points that it holds in registers, with two barriers for several picks.

#include <cstdint>

#include "algorithms/sampling/problem.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

template <class T>
NF_DEVICE Claim<T> warp_best(const Claim<T>& claim) {
  const T distance = warp_farthest(claim.distance);
  return {distance, warp_min(claim.distance == distance ? claim.index : kLargest<int32_t>)};
}

/// What fills a slot without a point.
template <class T>
NF_DEVICE Site<T> no_site(int32_t slot) {
  return {kNaN<T>, kNaN<T>, kNaN<T>, kLargest<int32_t> - slot};
}

/// Stays as it is if the site is not finite.
template <class T>
NF_DEVICE T lowered(T distance, const Site<T>& site, const Site<T>& pick) {
  return std::fmin(distance,
                   distance_of(Metric::l2, site.x - pick.x, site.y - pick.y, site.z - pick.z));
}

/// A claim, by the slot of its point.
template <class T>
struct alignas(2 * sizeof(T)) Offer {
  T distance;
  int32_t slot;
};

/// A thread's points: the slots `thread_id() + i * block_size()`, in rising order of index.
template <class T, int kHeld>
struct HeldPoints {
  Site<T> sites[kHeld];
  T distances[kHeld];

  NF_DEVICE static int32_t slot(int i) { return thread_id() + (i * block_size()); }

  NF_DEVICE void lower(const Site<T>& pick) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) distances[i] = lowered(distances[i], sites[i], pick);
  }

  NF_DEVICE void spend(int32_t picked) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (picked == slot(i)) distances[i] = Claim<T>::kSpent;
    }
  }

  [[nodiscard]] NF_DEVICE Offer<T> best() const {
    Offer<T> bests[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) bests[i] = {distances[i], slot(i)};
#pragma unroll
    for (int gap = 1; gap < kHeld; gap *= 2) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (i % (2 * gap) == 0 && bests[i + gap].distance > bests[i].distance)
          bests[i] = bests[i + gap];
      }
    }
    return bests[0];
  }
};

/// Writes the warp's `count` best claims to `offers`, and the one after them to `next`. No two
/// slots have the same index.
template <class T, int kHeld>
NF_DEVICE void make_offers(HeldPoints<T, kHeld> left, const Site<T>* sites, int count,
                           Offer<T>* offers, Offer<T>* next) {
  for (int made = 0;; ++made) {
    const Offer<T> own = left.best();
    bool wins = warp_farthest(own.distance) == own.distance;
    if (const unsigned tied = ballot(wins); (tied & (tied - 1)) != 0) {
      const int32_t index = wins ? sites[own.slot].index : kLargest<int32_t>;
      wins = warp_min(index) == index && wins;
    }
    if (wins) *(made < count ? offers + made : next) = own;
    if (made == count) return;
    left.spend(wins ? own.slot : -1);
  }
}

/// The offers that beat one, and those of them that would lower it. A bit for each.
struct alignas(8) Rivals {
  unsigned better, lowering;
};

/// Without its index. The lane counts modulo 32.
template <class T>
NF_DEVICE Site<T> site_of_lane(const Site<T>& site, int lane) {
  return {shuffle(site.x, lane), shuffle(site.y, lane), shuffle(site.z, lane), 0};
}

/// Picks until `bound` beats the best claim, up to `limit` times, and returns how often. Some
/// thread calls `emit(count, slot)` for each. The first pick is `first_slot`, unless that is -1.
///
/// The warps offer their best few claims, and then each looks at all offers, a lane to one. An
/// offer is free if picking no better one would lower it. The free ones are picked at once, as far
/// as they beat all claims that were not offered, and what may be left of those that are not free.
template <class T, int kHeld, class Emit>
NF_DEVICE int32_t pick_greedily(const Site<T>* sites, HeldPoints<T, kHeld>& held, Claim<T> bound,
                                int32_t limit, int32_t first_slot, Emit emit) {
  constexpr int kMostOffers = 4;
  NF_SHARED(offers, Offer<T>[kWarpSize]);
  NF_SHARED(withheld, Offer<T>[kWarpSize]);
  NF_SHARED(all_rivals, Rivals[kWarpSize]);
  const int warp = warp_id();
  const int lane = lane_id();
  const auto num_warps = static_cast<int>(block_size() / kWarpSize);
  const int per_warp = smaller(kWarpSize / num_warps, int{kMostOffers});

  int32_t count = 0;
  if (first_slot >= 0 && limit > 0) {
    held.lower(sites[first_slot]);
    held.spend(first_slot);
    if (thread_id() == 0) emit(0, first_slot);
    count = 1;
  }
  const int first_own = warp * per_warp;
  const bool present = lane < num_warps * per_warp;
  while (count < limit) {
    make_offers(held, sites, per_warp, offers + first_own, withheld + warp);
    sync_block();
    const Offer<T> offer = present ? offers[lane] : Offer<T>{Claim<T>::kSpent, 0};
    const Site<T> site = sites[offer.slot];
    const Claim<T> claim{offer.distance, site.index};
    const Offer<T> next = withheld[lane & (num_warps - 1)];
    Claim<T> least{next.distance, sites[next.slot].index};
    least.include(bound);
#pragma unroll
    for (int i = 0; i < kMostOffers; ++i) {
      if (i == per_warp) break;
      const Offer<T> own = offers[first_own + i];
      const Site<T> own_site = sites[own.slot];
      const bool better = claim.beats({own.distance, own_site.index});
      const bool lowers = lowered(own.distance, own_site, site) < own.distance;
      const Rivals rivals{ballot(better), ballot(better & lowers)};
      if (lane == 0) all_rivals[first_own + i] = rivals;
    }
    sync_block();

    const Rivals rivals = present ? all_rivals[lane] : Rivals{0, 0};
    const bool is_free = rivals.lowering == 0;
    const unsigned sure = rivals.lowering & ballot(is_free);
    const Site<T> rival = site_of_lane(site, highest_bit(sure));
    if (!is_free)
      least.include(
          {sure != 0 ? lowered(claim.distance, site, rival) : claim.distance, claim.index});
    const bool due = !warp_best(least).beats(claim) && is_free;
    const int32_t at = count_ones(rivals.better & ballot(due));
    const bool is_picked = due && at < limit - count;
    const unsigned picked = ballot(is_picked);
    if (picked == 0) break;
    if (warp == 0 && is_picked) emit(count + at, offer.slot);
    count += count_ones(picked);

    Site<T> coming = site_of_lane(site, highest_bit(picked));
    for (unsigned left = picked; left != 0;) {
      const Site<T> pick = coming;
      left ^= 1U << (highest_bit(left));
      coming = site_of_lane(site, highest_bit(left));
      held.lower(pick);
    }
    const int32_t spent = is_picked ? offer.slot : -1;
    for (int i = 0; i < per_warp; ++i) held.spend(shuffle(spent, first_own + i));
  }
  return count;
}

/// A block to each cloud that fits its registers. Any other is left alone.
template <class T, int kHeld>
NF_DEVICE void sample_small_kernel(Block<512> block, const SampleProblem<T>& problem) {
  Site<T>* sites = dynamic_shared<Site<T>>();
  const auto job = problem.job(block.x);
  if (job.cloud.size() > kHeld * block_size()) return;
  const auto begin = static_cast<int32_t>(job.cloud.begin);
  HeldPoints<T, kHeld> held;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int32_t slot = held.slot(i);
    held.sites[i] = slot < job.cloud.size() ? problem.points.site(begin + slot) : no_site<T>(slot);
    held.sites[i].index = slot;
    held.distances[i] = Claim<T>::first_distance(held.sites[i]);
    sites[slot] = held.sites[i];
  }
  sync_block();
  const int32_t count =
      pick_greedily(sites, held, Claim<T>{0}, job.m, job.start >= 0 ? job.start - begin : -1,
                    [&](int32_t at, int32_t slot) { problem.write(job, at, begin + slot); });
  problem.pad(job, count + thread_id(), block_size());
}

}  // namespace nearfield::gpu
