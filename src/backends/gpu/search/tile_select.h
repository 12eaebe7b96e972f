#pragma once

// kNN by brute force, for many coordinates. A warp takes a transposed block of 32 queries, a lane
// to each, and sums their distances to a block of 32 points in registers, axis by axis.

#include <cstdint>

#include "backends/gpu/search/first_k.h"

namespace nearfield::gpu {

template <class T>
struct alignas(16) Coordinates16 {
  static constexpr int kCount = 16 / sizeof(T);
  T values[kCount];
};

/// Takes some more axes into the distances. `tile` is [axes, 32], and so is `queries`.
template <Metric kMetric, class T>
NF_DEVICE void extend_tile(T (&distances)[kWarpSize], const T* tile, const T* queries, int axes) {
  using Piece = Coordinates16<T>;
#pragma unroll 2
  for (int axis = 0; axis < axes; ++axis) {
    const T own = queries[(axis * kWarpSize) + lane_id()];
    const auto* pieces = reinterpret_cast<const Piece*>(tile + (axis * kWarpSize));
#pragma unroll
    for (int i = 0; i < kWarpSize; i += Piece::kCount) {
      const Piece piece = pieces[i / Piece::kCount];
#pragma unroll
      for (int j = 0; j < Piece::kCount; ++j) {
        distances[i + j] = extend_distance(kMetric, distances[i + j], piece.values[j] - own);
      }
    }
  }
}

/// Copies some axes of a transposed block.
template <class T>
NF_DEVICE void load_tile(T* tile, const T* block, int axes) {
  using Piece = Coordinates16<T>;
#pragma unroll 8
  for (int i = lane_id(); i < axes * kWarpSize / Piece::kCount; i += kWarpSize) {
    reinterpret_cast<Piece*>(tile)[i] = reinterpret_cast<const Piece*>(block)[i];
  }
}

template <class T, int kSlots, bool kLater>
NF_DEVICE void select_tiles_kernel(Block<kWarpSize> block, const SearchProblem<T>& problem,
                                   const FixedRows<T>& rows, Columns columns, const T* point_blocks,
                                   const T* query_blocks) {
  using Lists = FirstK<T, Sort::distance, kSlots, kLater>;
  constexpr int kAxes = 256 / sizeof(T);
  NF_SHARED(queues, typename Lists::Shared);
  NF_SHARED(tiles, Coordinates16<T>[2][kAxes * kWarpSize / Coordinates16<T>::kCount]);
  T* tile = tiles[0][0].values;
  T* query_tile = tiles[1][0].values;
  const int lane = lane_id();
  const int64_t dim = problem.points.dim;
  const int64_t query = (int64_t{block.x} * kWarpSize) + lane;
  const bool present = query < problem.queries.size;
  Probe<T> probe =
      problem.probe(problem.queries.site(static_cast<int32_t>(present ? query : query - lane)));
  if (!present || !is_finite(probe.site.x)) probe.cutoff.limit = -1;
  const int32_t end = warp_max(probe.cutoff.end);
  const T* own_block = query_blocks + ((query - lane) * dim);
  Lists lists(queues, problem, rows, columns, probe);

  const int32_t begin = warp_min(probe.begin) / kWarpSize * kWarpSize;
  for (int32_t first = begin; first < end; first += kWarpSize) {
    T distances[kWarpSize]{};
    for (int64_t axis = 0; axis < dim; axis += kAxes) {
      const auto axes = static_cast<int>(smaller<int64_t>(dim - axis, kAxes));
      sync_warp();
      load_tile(tile, point_blocks + (first * dim) + (axis * kWarpSize), axes);
      if (first == begin || dim > kAxes)
        load_tile(query_tile, own_block + (axis * kWarpSize), axes);
      sync_warp();
      if (problem.metric == Metric::l2) extend_tile<Metric::l2>(distances, tile, query_tile, axes);
      if (problem.metric == Metric::l1) extend_tile<Metric::l1>(distances, tile, query_tile, axes);
      if (problem.metric == Metric::linf)
        extend_tile<Metric::linf>(distances, tile, query_tile, axes);
    }
    sync_warp();
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) tile[(i * kWarpSize) + lane] = distances[i];
#pragma unroll 1
    for (int batch = 0; batch < kWarpSize; batch += Lists::kBatch) {
#pragma unroll 4
      for (int i = batch; i < batch + Lists::kBatch; ++i) {
        T distance = tile[(i * kWarpSize) + lane];
        bool hit = probe.keeps(distance, first + i);
        if (problem.exclude_coincident && hit && distance == 0) {
          hit = problem.matches(probe, problem.points.site(first + i), distance);
        }
        lists.offer(hit, distance, first + i);
      }
      lists.settle(probe, first + kWarpSize >= end && batch + Lists::kBatch == kWarpSize);
    }
  }
  lists.write(rows, present ? probe.site.index : -1, rows.index_base(probe));
}

}  // namespace nearfield::gpu
