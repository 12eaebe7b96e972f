#pragma once

// The rows of one warp in a periodic kNN search. It walks the tree of the wrapped points once for
// each cell that one of its queries reaches, and measures pairs from the caller's own coordinates.

#include <array>
#include <cstdint>
#include <type_traits>

#include "algorithms/periodic/image_tree.h"
#include "backends/gpu/search/first_k.h"
#include "backends/gpu/search/packet_walk.h"
#include "backends/gpu/search/wide_walk.h"

namespace nearfield::gpu {

/// A shift between wrapped positions in 32 bits, which sort like it.
template <int kDim>
struct ShiftCode {
  static constexpr int kBits = 32 / kDim;
  static constexpr int32_t kLimit = 1 << (kBits - 1);

  NF_DEVICE static uint32_t of(const std::array<int32_t, kDim>& shift) {
    uint32_t code = 0;
    for (const int32_t step : shift) code = (code << kBits) + static_cast<uint32_t>(step + kLimit);
    return code;
  }

  NF_DEVICE static int32_t step(uint32_t code, int row) {
    return static_cast<int32_t>((code >> (kBits * (kDim - 1 - row))) % (2 * kLimit)) - kLimit;
  }
};

template <class T, int kDim, int kSlots, bool kLater>
class ImagePacket {
  using Keys = ImageKeys<T>;
  using Lists = FirstK<Keys, kSlots, kLater>;
  using Query = ImageQuery<T, kDim>;
  using Shift = Query::Shift;
  using Code = ShiftCode<kDim>;

  /// A row that reaches into more is left to `select_image_row`, which holds up no other.
  static constexpr int64_t kMostCells = 1 << 14;

  struct NarrowRoom {
    PacketWalk<T>::Shared ranks;
    Site<T> points[kLeafSize];
    Shift shifts[kLeafSize];
  };

  struct alignas(16) WideRoom {
    T queries[kDim][kWarpSize];
    WideWalk<T>::Shared walk;
  };

 public:
  struct Shared : std::conditional_t<kDim == 3, NarrowRoom, WideRoom> {
    Lists::Shared queues;
  };

  /// A lane without a query of its own passes that of another, and is not `present`.
  NF_DEVICE ImagePacket(const SearchProblem<T>& problem, const ImageTreeView<T, kDim>& view,
                        const FixedRows<T>& rows, Columns columns, Shared& shared, int32_t query,
                        bool present)
      : problem_(problem),
        view_(view),
        rows_(rows),
        shared_(shared),
        query_(problem, view.boxes, query),
        cutoff_(query_.probe().cutoff),
        searches_(present && query_.can_match()),
        lists_(shared.queues, columns, last_taken(columns), -1) {}

  /// Returns whether this lane's row is complete.
  NF_DEVICE bool search(int num_queries, int32_t home, int num_seeds) {
    CellRange<kDim> done;
    CellRange<kDim> cells;
    bool complete = true;
    T length = 0;
    for (bool is_first = true;; is_first = false) {
      Shift cell = cells.low;
      do {
        if (is_first || !done.holds(cell)) visit(cell, num_queries, home, is_first ? num_seeds : 0);
      } while (cells.advance(cell));
      settle(true);
      done = cells;
      searches_ = searches_ && (is_first || length < query_.reach());
      if (!warp_any(searches_)) return complete;
      length = smaller(is_first ? query_.thinnest() : 2 * length, query_.reach());
      if (searches_ && !query_.find_cells(length, cells)) searches_ = complete = false;
      if (!searches_) cells = done;
      cells.include(done);
      int32_t farthest = 0;
#pragma unroll
      for (int row = 0; row < kDim; ++row) {
        cells.low[row] = warp_min(cells.low[row]);
        cells.high[row] = warp_max(cells.high[row]);
        farthest = larger(larger(-cells.low[row], cells.high[row]), farthest);
      }
      if (farthest >= Code::kLimit || cells.count() > kMostCells) return complete && !searches_;
      if (searches_ && static_cast<T>(farthest) * query_.lattice().longest_step >= Code::kLimit) {
        searches_ = complete = false;
      }
    }
  }

  /// Lanes that are to write nothing pass -1.
  NF_DEVICE void write(int32_t own_row) const {
    const auto dim = static_cast<int>(problem_.points.dim);
    lists_.write([&](int lane, int column, const typename Keys::Key& key) {
      const int32_t row = shuffle(own_row, lane);
      const int32_t base = shuffle(rows_.index_base(query_.probe()), lane);
      Shift shift;
#pragma unroll
      for (int axis = 0; axis < kDim; ++axis)
        shift[axis] = shuffle(query_.wrapped().shift[axis], lane);
      if (row < 0 || column < 0) return;
      const Pair<T> pair = Keys::pair(key);
      const bool used = pair.index >= 0;
      const int64_t at = (row * rows_.k) + column;
      rows_.write(at, used ? pair.distance : kInfinity<T>, used ? pair.index - base : -1);
#pragma unroll
      for (int axis = 0; axis < kDim; ++axis) {
        if (axis >= dim) continue;
        rows_.shifts[(at * dim) + axis] =
            used ? Code::step(Keys::code(key), axis) + shift[axis] - view_.shifts[pair.index][axis]
                 : 0;
      }
    });
  }

 private:
  NF_DEVICE Keys::Key last_taken(Columns columns) {
    if (!kLater || !searches_) return {};
    const Probe<T>& probe = query_.probe();
    const int64_t at = (probe.site.index * rows_.k) + columns.first - 1;
    searches_ = rows_.indices.get(at) >= 0;
    if (!searches_) return {};
    Image<T, kDim> last{
        0, static_cast<int32_t>(rows_.indices.get(at)) + rows_.index_base(probe), {}};
    Shift between{};
#pragma unroll
    for (int axis = 0; axis < kDim; ++axis) {
      if (axis < problem_.points.dim)
        last.shift[axis] = rows_.shifts[(at * problem_.points.dim) + axis];
      between[axis] =
          last.shift[axis] - query_.wrapped().shift[axis] + view_.shifts[last.index][axis];
    }
    bool zero = false;
    const T distance =
        image_distance(problem_, query_.lattice(), query_.wrapped().given.data(), last, zero);
    return Keys::of(distance, last.index, Code::of(between));
  }

  NF_DEVICE bool settle(bool all) {
    const bool narrows = lists_.settle(cutoff_, all) && searches_;
    if (narrows) query_.narrow(cutoff_.limit, cutoff_.last_tie);
    return narrows;
  }

  NF_DEVICE void visit(const Shift& cell, int num_queries, int32_t home, int num_seeds) {
    bool takes_part = searches_;
#pragma unroll
    for (int row = 0; row < kDim; ++row)
      takes_part &= cell[row] == 0 || query_.lattice().repeats(row);
    const auto moved = query_.moved_to(cell);
    // The tree sees wrapped positions, so it is given the wider limit.
    Probe<T> seen = query_.probe();
    seen.site = {moved.position[0], moved.position[1], moved.position[2], 0};
    seen.cutoff = {takes_part ? query_.limit_from(moved) : -1, kLargest<int32_t>, cutoff_.end};
    if constexpr (kDim == 3) {
      walk_narrow(moved, seen, home, num_seeds);
    } else {
      walk_wide(moved, seen, num_queries);
    }
  }

  /// Once the walk has learnt the cloud from it.
  NF_DEVICE void follow_cutoff(const Query::Moved& moved, Probe<T>& seen) const {
    if (seen.cutoff.limit >= 0) seen.cutoff.limit = query_.limit_from(moved);
    // Nothing is nearer than 0, so there the index decides.
    if (cutoff_.limit == 0) seen.cutoff.end = smaller(cutoff_.last_tie, cutoff_.end - 1) + 1;
  }

  NF_DEVICE void walk_wide(const Query::Moved& moved, Probe<T>& seen, int num_queries) {
    sync_warp();
#pragma unroll
    for (int axis = 0; axis < kDim; ++axis) shared_.queries[axis][lane_id()] = moved.position[axis];
    sync_warp();
    WideWalk<T> walk(view_.tree, shared_.walk, &shared_.queries[0][0], 0, num_queries,
                     Sort::distance, seen);
    follow_cutoff(moved, seen);
    const uint32_t code = Code::of(moved.shift);
    for (uint32_t near = 0; walk.next(near);) {
      while (warp_any(near != 0)) {
#pragma unroll 1
        for (int i = 0; i < Lists::kBatch && near != 0; ++i, near &= near - 1) {
          const Pair<T> pair = walk.pair(lowest_bit(near));
          Image<T, kDim> image{0, pair.index, moved.shift};
          if (pair.distance <= seen.cutoff.limit && query_.measure(image, view_.shifts[pair.index]))
            lists_.offer(true, Keys::of(image.distance, pair.index, code));
        }
        sync_warp();
        if (settle(false)) follow_cutoff(moved, seen);
      }
    }
  }

  NF_DEVICE void walk_narrow(const Query::Moved& moved, Probe<T>& seen, int32_t home,
                             int num_seeds) {
    PacketWalk<T> walk(problem_, view_.tree, shared_.ranks, Sort::distance, seen, home, num_seeds,
                       false);
    follow_cutoff(moved, seen);
    const uint32_t code = Code::of(moved.shift);
    const int32_t barred = keeps_own_image(problem_, moved.shift) ? -1 : query_.probe().site.index;
    bool wanted = false;
    for (int32_t leaf = 0; (leaf = walk.next(seen, wanted)) >= 0;) {
      const bool any = warp_any(wanted);
      const unsigned changes = any ? load_leaf(leaf) : 0;
      std::array<T, kDim> offset{};
#pragma unroll 1
      for (int first = 0; first < kLeafSize; first += Lists::kBatch) {
#pragma unroll 2
        for (int i = first; any && i < first + Lists::kBatch; ++i) {
          if (((changes >> i) & 1U) != 0) offset = offset_to(moved.shift, shared_.shifts[i]);
          const Site<T> point = shared_.points[i];
          const auto& from = query_.wrapped().given;
          const T dx = (point.x - from[0]) + offset[0];
          const T dy = (point.y - from[1]) + offset[1];
          const T dz = (point.z - from[2]) + offset[2];
          const T distance = distance_of(problem_.metric, dx, dy, dz);
          const bool differs = !problem_.exclude_coincident | (dx != 0) | (dy != 0) | (dz != 0);
          lists_.offer(wanted & (distance <= cutoff_.limit) &
                           (point.index >= query_.probe().begin) & (point.index < cutoff_.end) &
                           (point.index != barred) & differs,
                       Keys::of(distance, point.index, code));
        }
        sync_warp();
        if (settle(first > 0 && walk.ends_seeds())) follow_cutoff(moved, seen);
      }
    }
  }

  /// Returns a bit for each point whose shift is not that of the one before.
  NF_DEVICE unsigned load_leaf(int32_t leaf) const {
    const int lane = lane_id();
    Shift shift{};
    if (lane < kLeafSize) {
      Site<T> site = view_.tree.points[(leaf * kLeafSize) + lane];
      if (is_finite(site.x)) {
        shift = view_.shifts[site.index];
        site = problem_.points.site(site.index);
      }
      shared_.points[lane] = site;
      shared_.shifts[lane] = shift;
    }
    bool changes = lane == 0;
#pragma unroll
    for (const int32_t step : shift) changes |= shuffle_up(step, 1) != step;
    sync_warp();
    return ballot(changes);
  }

  [[nodiscard]] NF_DEVICE std::array<T, kDim> offset_to(Shift shift, const Shift& point) const {
#pragma unroll
    for (int row = 0; row < kDim; ++row) shift[row] += query_.wrapped().shift[row] - point[row];
    return query_.lattice().offset(shift);
  }

  const SearchProblem<T>& problem_;
  const ImageTreeView<T, kDim>& view_;
  const FixedRows<T>& rows_;
  Shared& shared_;
  Query query_;
  Cutoff<T> cutoff_;
  bool searches_;
  Lists lists_;
};

}  // namespace nearfield::gpu
