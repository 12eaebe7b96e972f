#pragma once

// A warp walks the wide tree for up to 32 queries, a lane to each. It sums their distances to the
// 32 points of a leaf in registers, axis by axis.

#include <cstdint>

#include "algorithms/wide/tree.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

template <class T>
class WideWalk {
  struct alignas(16) Piece {
    static constexpr int kCount = 16 / sizeof(T);
    T values[kCount];
  };

  /// So many axes are in shared memory at once.
  static constexpr int kAxes = 256 / sizeof(T);
  static constexpr uint32_t kNoChild = 0xffffffffU;

 public:
  /// With so few queries, four lanes share one.
  static constexpr int kFewQueries = kWarpSize / 4;

  struct Shared {
    uint32_t ranks[WideShape::kMaxLevels][kWarpSize];
    int32_t indices[kWide];
  };

  static int queries_per_warp(const Executor& exec, int64_t num_queries) {
    return num_queries >= 6 * kWarpSize * exec.processors() ? kWarpSize : kFewQueries;
  }

  /// The dynamic shared memory of a warp.
  static int shared_bytes(int64_t dim) {
    const auto axes = static_cast<int>(smaller<int64_t>(dim, kAxes));
    return (axes + larger(axes, kWarpSize)) * kWide * int{sizeof(T)};
  }

  /// The queries are `num_queries` from `first_slot` on, 8 or 32, and `query_columns` has them like
  /// the tree's points. A lane without one has a negative limit. The probe may narrow later.
  NF_DEVICE WideWalk(const WideView<T>& tree, Shared& shared, const T* query_columns,
                     int64_t first_slot, int num_queries, Sort order, const Probe<T>& probe)
      : tree_(tree),
        shared_(shared),
        probe_(probe),
        queries_(query_columns + (first_slot / kWide * kWide * tree.dim)),
        column_(static_cast<int>(first_slot % kWide)),
        is_few_(num_queries == kFewQueries),
        order_(order),
        query_tile_(dynamic_shared<T>()),
        tile_(query_tile_ + (smaller<int64_t>(tree.dim, kAxes) * kWide)) {
    if (probe.cutoff.limit >= 0) cloud_ = probe.cloud();
    const bool has_points = cloud_.size() > 0;
    all_ = {.begin = warp_min(has_points ? probe.begin : kLargest<int32_t>),
            .end = warp_max(static_cast<int32_t>(has_points ? cloud_.end : 0))};
    if (all_.size() <= 0) return;
    if (tree.dim <= kAxes) load(query_tile_, queries_, static_cast<int>(tree.dim));
    const WideShape::Node root = tree.root_of(all_);
    top_ = level_ = tree.boxes != nullptr ? root.level : 0;
    block_ = root.number / kWide;
    next_leaf_ = static_cast<int32_t>(all_.begin / kWide);
    shared.ranks[level_][lane_id()] = lane_id() == root.number % kWide ? lane_id() : kNoChild;
  }

  /// Goes to the next leaf, and returns whether there is one. `near` gets a bit for each of its
  /// points that lies in this lane's cloud and within its limit.
  NF_DEVICE bool next(uint32_t& near) {
    near = 0;
    bool wanted = true;
    const int32_t leaf = all_.size() <= 0         ? -1
                         : tree_.boxes != nullptr ? find_leaf(wanted)
                                                  : next_leaf_++;
    if (leaf < 0 || int64_t{leaf} * kWide >= all_.end) return false;
    near = is_few_ ? measure<kFewQueries>(leaf) : measure<kWarpSize>(leaf);
    near &= wanted ? tree_.bits_among(cloud_, leaf) : 0;
    return true;
  }

  /// One of the leaf's points.
  [[nodiscard]] NF_DEVICE Pair<T> pair(int point) const {
    return {tile_[(point * kWarpSize) + lane_id()], shared_.indices[point]};
  }

 private:
  NF_DEVICE static void load(T* tile, const T* block, int axes) {
#pragma unroll 8
    for (int i = lane_id(); i < axes * kWide / Piece::kCount; i += kWarpSize) {
      reinterpret_cast<Piece*>(tile)[i] = reinterpret_cast<const Piece*>(block)[i];
    }
  }

  /// Takes some more axes into the distances.
  template <Metric kMetric, int kCount>
  NF_DEVICE void extend(T (&distances)[kCount], int axes) const {
    const T* own = query_tile_ + column_ + (lane_id() % kCount);
    const T* points = tile_ + (lane_id() / kCount * kCount);
#pragma unroll 2
    for (int axis = 0; axis < axes; ++axis) {
      const T coordinate = own[axis * kWide];
      const auto* pieces = reinterpret_cast<const Piece*>(points + (axis * kWide));
#pragma unroll
      for (int i = 0; i < kCount; i += Piece::kCount) {
        const Piece piece = pieces[i / Piece::kCount];
#pragma unroll
        for (int j = 0; j < Piece::kCount; ++j) {
          distances[i + j] =
              extend_distance(kMetric, distances[i + j], piece.values[j] - coordinate);
        }
      }
    }
  }

  /// For `kCount` queries, so that a lane takes one of them and as many points.
  template <int kCount>
  NF_DEVICE uint32_t measure(int32_t leaf) {
    const int64_t dim = tree_.dim;
    const int lane = lane_id();
    const int32_t index = tree_.order[(int64_t{leaf} * kWide) + lane];
    T distances[kCount]{};
    for (int64_t axis = 0; axis < dim; axis += kAxes) {
      const auto axes = static_cast<int>(smaller<int64_t>(dim - axis, kAxes));
      sync_warp();
      load(tile_, tree_.leaf(leaf) + (axis * kWide), axes);
      if (dim > kAxes) load(query_tile_, queries_ + (axis * kWide), axes);
      sync_warp();
      if (tree_.metric == Metric::l2) extend<Metric::l2>(distances, axes);
      if (tree_.metric == Metric::l1) extend<Metric::l1>(distances, axes);
      if (tree_.metric == Metric::linf) extend<Metric::linf>(distances, axes);
    }
    const T limit = shuffle(probe_.cutoff.limit, lane % kCount);
    const int first = lane / kCount * kCount;
    uint32_t near = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) near |= distances[i] <= limit ? 1U << i : 0;
    if (!warp_any(near != 0)) return 0;
    near <<= first;
#pragma unroll
    for (int step = kCount; step < kWarpSize; step *= 2) near |= shuffle_xor(near, step);
    sync_warp();
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      tile_[((first + i) * kWarpSize) + (lane % kCount)] = distances[i];
    shared_.indices[lane] = index;
    sync_warp();
    return near;
  }

  /// Returns -1 at the end.
  NF_DEVICE int32_t find_leaf(bool& wanted) {
    while (true) {
      uint32_t& own_rank = shared_.ranks[level_][lane_id()];
      const uint32_t best = warp_min(own_rank);
      if (best == kNoChild) {
        if (level_ == top_) return -1;
        ++level_;
        block_ /= kWide;
        continue;
      }
      if (own_rank == best) own_rank = kNoChild;
      const int32_t node = (block_ * kWide) + static_cast<int32_t>(best % kWide);
      const T distance = tree_.distance_to(level_, node, queries_ + own_column(), kWide);
      wanted = tree_.nodes_over(cloud_, level_).holds(node) &&
               probe_.cutoff.admits(distance, *tree_.first(level_, node));
      if (!warp_any(wanted)) continue;
      if (level_ == 0) return node;
      enter(node, wanted);
    }
  }

  [[nodiscard]] NF_DEVICE int own_column() const { return (column_ + lane_id()) % kWide; }

  /// Lanes are the children. They drop those that are too far from the box around the queries that
  /// want the node, and rank the rest by the distance to its middle.
  NF_DEVICE void enter(int32_t node, bool wanted) {
    --level_;
    block_ = node;
    const int32_t child = (node * kWide) + lane_id();
    const T* lows = tree_.corner(level_, child);
    const T* highs = lows + (kWide * tree_.dim);
    T distance = 0;
    T sum = 0;
#pragma unroll 2
    for (int64_t axis = 0; axis < tree_.dim; ++axis) {
      const T own = queries_[(axis * kWide) + own_column()];
      const T low = lows[axis * kWide];
      const T high = highs[axis * kWide];
      const T least = warp_min(wanted ? own : kInfinity<T>);
      const T most = warp_max(wanted ? own : -kInfinity<T>);
      distance =
          extend_distance(tree_.metric, distance, larger(larger(low - most, least - high), T{0}));
      sum = extend_distance(tree_.metric, sum, gap_to(low, high, (least / 2) + (most / 2)));
    }
    bool near = distance <= warp_max(wanted ? probe_.cutoff.limit : T{-1});
    const int32_t first = *tree_.first(level_, child);
    uint32_t rank = 0;
    if (order_ == Sort::distance)
      rank = static_cast<uint32_t>(bits_of(sum) >> (8 * (sizeof(T) - 4)));
    if (order_ == Sort::index) rank = static_cast<uint32_t>(first);
    near = near && first != kLargest<int32_t> && tree_.nodes_over(all_, level_).holds(child);
    shared_.ranks[level_][lane_id()] = near ? (rank & ~(kWide - 1U)) | lane_id() : kNoChild;
  }

  const WideView<T>& tree_;
  Shared& shared_;
  const Probe<T>& probe_;
  const T* queries_;
  int column_;  // of the first query in their block
  bool is_few_;
  Sort order_;
  T* query_tile_;
  T* tile_;  // a leaf's coordinates, and then the distances to it
  Range cloud_{}, all_{};
  int top_ = 0, level_ = 0;
  int32_t block_ = 0;
  int32_t next_leaf_ = 0;  // in a tree without boxes
};

}  // namespace nearfield::gpu
