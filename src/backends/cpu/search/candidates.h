#pragma once

// The points that a group of queries might keep, and the loops that test one query against them.

#include <cstdint>

#include "algorithms/search/problem.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// A vector of sites, which keep their order if `kGroup` is all lanes. Shuffles are cheapest within
/// 16 bytes, which is enough where a site is no larger.
template <class T, int kGroup = sizeof(T) == 4 ? 4 : kLanes<T>>
struct SiteLanes {
  Vec<T> x, y, z;
  Vec<LaneInt<T>> index;

  NF_INLINE static SiteLanes of(const Site<T>* sites) {
    const T* fields = &sites->x;
    const Vec<T> a = load(fields);
    const Vec<T> b = load(fields + kLanes<T>);
    const Vec<T> c = load(fields + (2 * kLanes<T>));
    const Vec<T> d = load(fields + (3 * kLanes<T>));
    const Vec<T> xz_low = pick<0>(a, b);
    const Vec<T> xz_high = pick<0>(c, d);
    const Vec<T> yi_low = pick<1>(a, b);
    const Vec<T> yi_high = pick<1>(c, d);
    const auto padded_index = reinterpret_cast<Vec<LaneInt<T>>>(pick<1>(yi_low, yi_high));
    return {.x = pick<0>(xz_low, xz_high),
            .y = pick<0>(yi_low, yi_high),
            .z = pick<1>(xz_low, xz_high),
            .index = padded_index & static_cast<LaneInt<T>>(0xffffffffU)};
  }

  /// Which of the sites is in a lane.
  static constexpr int site_in(int lane) {
    constexpr int kGroups = kLanes<T> / kGroup;
    return (lane % kGroup * kGroups) + (lane / kGroup);
  }

 private:
  template <int kFirst>
  NF_INLINE static Vec<T> pick(Vec<T> a, Vec<T> b) {
    return every_other<kFirst, T, kGroup>(a, b);
  }
};

/// Sites with an array for each field, small enough for the first-level cache.
template <class T>
struct Candidates {
  using Index = LaneInt<T>;
  static constexpr int kCapacity = 8192 / sizeof(T);

  T* x;
  T* y;
  T* z;
  Index* index;
  int size = 0;

  /// In `memory` of `4 * stride` values, where `stride` is two vectors more than they will hold.
  static Candidates in(T* memory, int64_t stride) {
    return {.x = memory,
            .y = memory + stride,
            .z = memory + (2 * stride),
            .index = reinterpret_cast<Index*>(memory + (3 * stride))};
  }

  /// Appends up to a vector of sites. It reads a whole one.
  NF_INLINE void append(const Site<T>* sites, int count) {
    const auto lanes = SiteLanes<T, kLanes<T>>::of(sites);
    store(x + size, lanes.x);
    store(y + size, lanes.y);
    store(z + size, lanes.z);
    store(index + size, lanes.index);
    size += count;
  }

  /// Fills the last vector with points that match nothing.
  NF_INLINE void pad() const {
    for (T* axis : {x, y, z}) store(axis + size, broadcast(kNaN<T>));
    store(index + size, Vec<Index>{});
  }
};

/// Pairs of one query.
template <class T>
struct PairArrays {
  T* distance;
  LaneInt<T>* index;

  [[nodiscard]] NF_INLINE PairArrays from(int64_t at) const { return {distance + at, index + at}; }
};

/// `distance_of`, lane by lane.
template <class T>
NF_INLINE Vec<T> distances_of(Metric metric, Vec<T> dx, Vec<T> dy, Vec<T> dz) {
  if (metric == Metric::l2) return ((dx * dx) + (dy * dy)) + (dz * dz);
  if (metric == Metric::l1) return (magnitude<T>(dx) + magnitude<T>(dy)) + magnitude<T>(dz);
  return lane_max(lane_max(magnitude<T>(dx), magnitude<T>(dy)), magnitude<T>(dz));
}

/// What besides the distance decides about a pair.
enum class Screen : uint8_t { nothing, index, index_and_coincidence };

/// The number of candidates that a probe with no cut keeps. With kStore they go to `pairs`, which
/// needs room for a vector more.
template <class T, bool kStore, Metric kMetric, Screen kScreen>
int match(const Candidates<T>& candidates, const Probe<T>& probe, PairArrays<T> pairs) {
  using Index = LaneInt<T>;
  const Candidates<T> block = candidates;  // copies, which no store can change
  const Probe<T> query = probe;
  const Vec<T> limit = broadcast(query.cutoff.limit);
  int64_t found = 0;
  for (int64_t at = 0; at < block.size; at += kLanes<T>) {
    const Vec<T> dx = load(block.x + at) - query.site.x;
    const Vec<T> dy = load(block.y + at) - query.site.y;
    const Vec<T> dz = load(block.z + at) - query.site.z;
    const Vec<T> distance = distances_of<T>(kMetric, dx, dy, dz);
    const Vec<Index> index = load(block.index + at);
    LaneMask kept = at_most(distance, limit);  // NOLINT(misc-const-correctness)
    if constexpr (kScreen != Screen::nothing) {
      // A sign bit is set outside the cloud, and for the excluded index.
      const Vec<Index> outside = (index - query.lowest) | (query.cutoff.end - 1 - index);
      kept &= ~mask_of(outside | (index == query.excluded));
    }
    if constexpr (kScreen == Screen::index_and_coincidence) {
      kept &= ~at_most(distances_of<T>(Metric::l1, dx, dy, dz), Vec<T>{});
    }
    if constexpr (kStore) {
      store_selected(pairs.distance + found, distance, kept);
      store_selected(pairs.index + found, index, kept);
    }
    found += count_lanes(kept);
  }
  return static_cast<int>(found);
}

template <class T>
using Match = int (*)(const Candidates<T>&, const Probe<T>&, PairArrays<T>);

template <class T, bool kStore, Metric kMetric>
Match<T> match_for_metric(const SearchProblem<T>& problem) {
  if (problem.is_plain()) return match<T, kStore, kMetric, Screen::nothing>;
  if (!problem.exclude_coincident) return match<T, kStore, kMetric, Screen::index>;
  return match<T, kStore, kMetric, Screen::index_and_coincidence>;
}

template <class T, bool kStore>
Match<T> match_for(const SearchProblem<T>& problem) {
  if (problem.metric == Metric::l2) return match_for_metric<T, kStore, Metric::l2>(problem);
  if (problem.metric == Metric::l1) return match_for_metric<T, kStore, Metric::l1>(problem);
  return match_for_metric<T, kStore, Metric::linf>(problem);
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
