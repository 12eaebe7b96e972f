#pragma once

// kNN and ball queries on the tree: a lane to a query, or for very long rows a warp.

#include <cstdint>

#include "backends/gpu/search/first_k.h"
#include "backends/gpu/search/packet_walk.h"
#include "backends/gpu/search/packets.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/sort_hits.h"

namespace nearfield::gpu {

inline constexpr int kSelectWarps = 2;

/// The probe of the query at a slot, or one that keeps nothing.
template <class T>
NF_DEVICE Probe<T> probe_at(const SearchProblem<T>& problem, const TreeView<T>& tree,
                            const FixedRows<T>& rows, int64_t slot, bool present) {
  Probe<T> probe = Probe<T>::idle();
  if (present && !rows.is_finished(tree.queries[slot].index))
    probe = problem.probe(tree.queries[slot]);
  if (!is_finite(probe.site.x)) probe.cutoff.limit = -1;
  return probe;
}

template <class T, Sort kOrder, int kSlots, bool kLater, bool kAsDouble>
NF_DEVICE void select_packets_kernel(
    Block<kSelectWarps * kWarpSize, kAsDouble && kSlots == 16 ? 14 : 0> block,
    const SearchProblem<T>& problem, const TreeView<T>& tree, const FixedRows<T>& rows,
    Columns columns, const Packets<T>& packets) {
  using Keys = PairKeys<T, kOrder, kAsDouble>;
  using Lists = FirstK<Keys, kSlots, kLater>;
  NF_SHARED(all_queues, typename Lists::Shared[kSelectWarps]);
  NF_SHARED(all_ranks, typename PacketWalk<T>::Shared[kSelectWarps]);
  NF_SHARED(all_leaves, Site<T>[kSelectWarps][kLeafSize]);
  const int warp = warp_id();
  const int lane = lane_id();
  const int64_t packet = (int64_t{block.x} * kSelectWarps) + warp;
  const int64_t slot = (packet * packets.size) + lane;
  Probe<T> probe =
      probe_at(problem, tree, rows, slot, lane < packets.size && slot < problem.queries.size);
  if (!warp_any(probe.site.index >= 0)) return;

  Lists lists(all_queues[warp], columns, last_taken<Keys, kLater>(problem, rows, columns, probe),
              probe.excluded);
  PacketWalk<T> walk(problem, tree, all_ranks[warp], kOrder, probe, packets.home(packet),
                     packets.num_seeds(columns.first + kSlots), problem.exclude_coincident);
  Site<T>* points = all_leaves[warp];
  const bool plain = problem.metric == Metric::l2 && !problem.exclude_coincident;

  for (int32_t leaf = 0; leaf >= 0;) {
    bool wanted = false;
    leaf = walk.next(probe, wanted);
    wanted = wanted && leaf >= 0;
    const bool any = warp_any(wanted);
    if (any && lane < kLeafSize) points[lane] = tree.points[(leaf * kLeafSize) + lane];
    sync_warp();
    const bool simple = plain && warp_all(!wanted || walk.owns(leaf));
#pragma unroll 1
    for (int first = 0; first < kLeafSize; first += Lists::kBatch) {
      if (any && simple) {
        const T limit = wanted ? probe.cutoff.limit : -1;
#pragma unroll
        for (int i = 0; i < Lists::kBatch; ++i) {
          const Site<T> point = points[first + i];
          const T distance = distance_of(Metric::l2, point.x - probe.site.x, point.y - probe.site.y,
                                         point.z - probe.site.z);
          lists.offer(
              distance <= limit && (kOrder == Sort::distance || point.index < probe.cutoff.end),
              Keys::of(distance, point.index));
        }
      } else if (wanted) {
#pragma unroll 1
        for (int i = 0; i < Lists::kBatch; ++i) {
          T distance;
          const bool hit = problem.matches(probe, points[first + i], distance);
          lists.offer(hit, Keys::of(distance, points[first + i].index));
        }
      }
      sync_warp();
      lists.settle(probe.cutoff, first > 0 && (leaf < 0 || walk.ends_seeds()));
    }
  }
  write_lists<Keys>(lists, rows, probe.site.index, rows.index_base(probe));
}

/// The pairs that a warp's buffer holds for rows of `k`.
NF_INLINE int64_t long_row_room(int64_t k) { return (2 * k) + kLeafSize; }

/// Pairs pile up in a buffer. When it is full, a sort drops all but k and tightens the cutoff.
/// `k` is that of the rows, or less if there are not so many points. Without `buffers`, they are in
/// shared memory.
template <class T>
NF_DEVICE void select_long_rows_kernel(Block<kWarpSize> block, const SearchProblem<T>& problem,
                                       const TreeView<T>& tree, const FixedRows<T>& rows,
                                       int64_t first_slot, int64_t k, Packed<Pair<T>>* buffers) {
  NF_SHARED(ranks, typename PacketWalk<T>::Shared);
  Packed<Pair<T>>* pairs = buffers != nullptr ? buffers + (block.x * long_row_room(k))
                                              : dynamic_shared<Packed<Pair<T>>>();
  const int lane = lane_id();
  Probe<T> probe = probe_at(problem, tree, rows, first_slot + block.x, true);
  if (probe.site.index < 0) return;
  PacketWalk<T> walk(problem, tree, ranks, rows.sort, probe, 0, 0, problem.exclude_coincident);
  int64_t size = 0;
  int64_t full_at = k;
  for (int32_t leaf = 0; leaf >= 0;) {
    bool wanted;
    leaf = walk.next(probe, wanted);
    Pair<T> pair{};
    bool hit = false;
    if (leaf >= 0 && lane < kLeafSize) {
      const Site<T> point = tree.points[(leaf * kLeafSize) + lane];
      pair.index = point.index;
      hit = problem.matches(probe, point, pair.distance);
    }
    const unsigned lanes = ballot(hit);
    if (hit) pairs[size + count_ones(lanes & lower_lanes())] = {pair};
    size += count_ones(lanes);
    if (leaf >= 0 && size < full_at) continue;
    sync_warp();
    bitonic_sort<kWarpSize>(SharedRow<Pair<T>>{pairs}, static_cast<uint32_t>(size), rows.sort);
    size = smaller(size, k);
    full_at = larger((2 * k) - kLeafSize, k + 1);
    if (size == k) probe.cutoff.stop_at(rows.sort, pairs[k - 1].distance, pairs[k - 1].index);
  }
  for (int64_t i = lane; i < rows.k; i += kWarpSize) {
    const Pair<T> pair =
        i < size ? Pair<T>{pairs[i]} : Pair<T>{kInfinity<T>, rows.index_base(probe) - 1};
    rows.write((probe.site.index * rows.k) + i, pair.distance, pair.index - rows.index_base(probe));
  }
}

}  // namespace nearfield::gpu
