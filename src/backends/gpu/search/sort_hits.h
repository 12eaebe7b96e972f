#pragma once

// Puts the pairs of one row in order, where a warp or a block holds them.

#include <cstdint>

#include "algorithms/search/row_order.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// `kSize` threads that work on one row: a warp or the block.
template <int kSize>
struct Team {
  NF_DEVICE static int rank() { return static_cast<int>(thread_id()) % kSize; }
  NF_DEVICE static void sync() { kSize == kWarpSize ? sync_warp() : sync_block(); }
};

/// A hit that moves through shared memory in as few pieces as it can.
template <class Hit>
struct alignas(sizeof(Hit) % 16 == 0 ? 16 : 8) Packed : Hit {};

template <class Hit>
struct SharedRow {
  Packed<Hit>* hits;

  NF_DEVICE Hit get(uint32_t at) const { return hits[at]; }
  NF_DEVICE void set(uint32_t at, const Hit& hit) const { hits[at] = {hit}; }
};

/// The bitonic network in which every comparison moves the smaller pair down. Padding to a power of
/// two would never move, so it can be left out.
template <int kTeamSize, class Row>
NF_DEVICE void bitonic_sort(const Row& row, uint32_t size, Sort sort) {
  for (uint32_t half = 1; half < size; half *= 2) {
    for (uint32_t gap = half; gap > 0; gap /= 2) {
      const uint32_t partner = gap == half ? (2 * half) - 1 : gap;
      for (uint32_t i = Team<kTeamSize>::rank();; i += kTeamSize) {
        const uint32_t low = i + (i & -gap);
        const uint32_t high = low ^ partner;
        if (low >= size) break;
        if (high >= size) continue;
        const auto first = row.get(low);
        const auto second = row.get(high);
        if (comes_before(sort, second, first)) {
          row.set(low, second);
          row.set(high, first);
        }
      }
      Team<kTeamSize>::sync();
    }
  }
}

/// A row in shared memory is read this many hits at a time.
inline constexpr int kHitsAtOnce = 4;

/// A hit's place is the number of hits before it. Each lane holds `kOwn`.
template <int kOwn, class Hit>
NF_DEVICE void sort_by_rank(Packed<Hit>* hits, int size, Sort order) {
  struct alignas(16) Several {
    Packed<Hit> hits[kHitsAtOnce];
  };
  const int lane = lane_id();
  if (lane < (-size & (kHitsAtOnce - 1))) {
    hits[size + lane].distance = kInfinity<decltype(Hit::distance)>;
    hits[size + lane].index = kLargest<int32_t>;
  }
  sync_warp();
  Packed<Hit> own[kOwn];
  uint32_t ranks[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own[i] = hits[smaller(lane + (i * kWarpSize), size - 1)];
  const auto count = [&](auto before) {
#pragma unroll
    for (uint32_t& rank : ranks) rank = 0;
#pragma unroll 1
    for (int at = 0; at < size; at += kHitsAtOnce) {
      const Several others = *reinterpret_cast<const Several*>(hits + at);
#pragma unroll
      for (const Hit& other : others.hits) {
#pragma unroll
        for (int i = 0; i < kOwn; ++i) ranks[i] += before(other, own[i]) ? 1 : 0;
      }
    }
  };
  if (order == Sort::index) {
    count([](const Hit& a, const Hit& b) { return a.index < b.index; });
  } else {
    count([](const Hit& a, const Hit& b) { return a.distance < b.distance; });
  }
  uint32_t sum = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) sum += lane + (i * kWarpSize) < size ? ranks[i] : 0;
  // Hits with equal keys share a place, which makes the sum fall short.
  if (2 * warp_sum(sum) != static_cast<uint32_t>(size * (size - 1))) {
    count([order](const Hit& a, const Hit& b) { return comes_before(order, a, b); });
  }
  sync_warp();
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (lane + (i * kWarpSize) < size) hits[ranks[i]] = own[i];
  }
  sync_warp();
}

/// By a warp. The hits are aligned to `kHitsAtOnce`, and it may overwrite those up to the next such
/// place.
template <class Hit>
NF_DEVICE void sort_hits(Packed<Hit>* hits, int size, Sort order) {
  sync_warp();
  if (size <= kWarpSize) {
    sort_by_rank<1>(hits, size, order);
  } else if (size <= 2 * kWarpSize) {
    sort_by_rank<2>(hits, size, order);
  } else if (size <= 4 * kWarpSize) {
    sort_by_rank<4>(hits, size, order);
  } else {
    bitonic_sort<kWarpSize>(SharedRow<Hit>{hits}, size, order);
  }
}

/// Drops most of the hits that lie beyond the `wanted` nearest, and returns how many are left.
template <class Hit>
NF_DEVICE int thin_hits(Packed<Hit>* hits, int size, int wanted) {
  using T = decltype(Hit::distance);
  constexpr int kMostHalvings = 8;
  sync_warp();
  T low = 0;
  T high = 0;
  for (int i = lane_id(); i < size; i += kWarpSize) high = larger(hits[i].distance, high);
  high = warp_max(high);
  const int few = (wanted + (kWarpSize / 4) + kWarpSize - 1) & -kWarpSize;
#pragma unroll 1
  for (int halvings = 0, left = size; halvings < kMostHalvings && left > few; ++halvings) {
    const T middle = (low / 2) + (high / 2);
    uint32_t within = 0;
    for (int i = lane_id(); i < size; i += kWarpSize) within += hits[i].distance <= middle ? 1 : 0;
    const auto count = static_cast<int>(warp_sum(within));
    if (count < wanted) {
      low = middle;
    } else {
      high = middle;
      left = count;
    }
  }
  int kept = 0;
#pragma unroll 1
  for (int first = 0; first < size; first += kWarpSize) {
    const Packed<Hit> hit = hits[smaller(first + lane_id(), size - 1)];
    const bool stays = first + lane_id() < size && hit.distance <= high;
    const unsigned lanes = ballot(stays);
    sync_warp();
    if (stays) hits[kept + count_ones(lanes & lower_lanes())] = hit;
    kept += count_ones(lanes);
  }
  return kept;
}

/// Brings the hits that stay in a row of `size` slots to the front, in the order asked for. A cut
/// row that may have any order comes nearest first.
template <class T, class Hit>
NF_DEVICE void arrange_hits(const Rows<T>& rows, Packed<Hit>* hits, int found, int size) {
  const auto nearest = static_cast<int>(rows.nearest(found, size));
  Sort order = rows.sort == Sort::index && nearest == found ? Sort::index : Sort::distance;
  if (found > nearest + (2 * kWarpSize)) found = thin_hits(hits, found, nearest);
#pragma unroll 1
  for (int count = found;; count = nearest, order = Sort::index) {
    sort_hits(hits, count, order);
    if (order == Sort::index || rows.sort != Sort::index) return;
  }
}

/// Writes a warp's hits to the result, from a slot on.
template <class T, class Hit>
NF_DEVICE void write_hits(const Rows<T>& rows, const Packed<Hit>* hits, int size, int64_t first,
                          int32_t base, bool take_root, int dim) {
#pragma unroll 1
  for (int i = lane_id(); i < size; i += kWarpSize) {
    const Packed<Hit> hit = hits[i];
    rows.indices.set(first + i, hit.index - base);
    if (rows.distances != nullptr)
      rows.distances[first + i] = take_root ? std::sqrt(hit.distance) : hit.distance;
    if constexpr (requires { hit.shift; }) {
      int32_t* shift = rows.shifts + ((first + i) * dim);
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        if (axis < dim) shift[axis] = hit.shift[axis];
      }
    }
  }
  sync_warp();
}

}  // namespace nearfield::gpu
