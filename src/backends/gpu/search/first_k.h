#pragma once

// Each lane keeps the first k pairs of its own query in registers. Inserting a pair would hold up
// the whole warp for one lane, so pairs wait in shared memory, and all lanes merge eight at once.
// A longer row takes several passes, each of which keeps the first pairs after those before it.

#include <cstdint>
#include <type_traits>

#include "algorithms/search/select.h"
#include "backends/gpu/search/pair_keys.h"

namespace nearfield::gpu {

/// The columns of the rows that one pass fills.
struct Columns {
  int32_t first;
  int32_t count;
};

/// More would cost more in occupancy than they save in passes.
inline constexpr int kMostSlots = 32;

/// Calls `launch(slots, later, columns)` for each pass, with `kSlots` to `kMost` slots.
template <int kSlots, int kMost = kMostSlots, class Launch>
void in_passes(int64_t k, Launch launch) {
  if constexpr (kSlots < kMost) {
    if (k > kSlots) return in_passes<kSlots == 1 ? 8 : 2 * kSlots, kMost>(k, launch);
  }
  constexpr std::integral_constant<int, kSlots> kCount;
  for (int32_t first = 0; first < k; first += kSlots) {
    const Columns columns{first, static_cast<int32_t>(smaller<int64_t>(k - first, kSlots))};
    if (first == 0) {
      launch(kCount, std::false_type{}, columns);
    } else if constexpr (kSlots == kMost) {
      launch(kCount, std::true_type{}, columns);
    }
  }
}

/// `Keys` is one of pair_keys.h. `kSlots` is a power of two, from 8 and from the number of columns
/// on. `kLater` is for the passes after the first.
template <class Keys, int kSlots, bool kLater>
class FirstK {
  using Key = Keys::Key;
  static constexpr int kStride = kWarpSize + 1;

 public:
  /// How many pairs may be offered between two calls of `settle`.
  static constexpr int kBatch = 8;

  struct Shared {
    Key queues[2 * kBatch * kStride];
  };

  /// `taken` is the last key of the earlier passes. No key with the index `excluded` is kept.
  NF_DEVICE FirstK(Shared& shared, Columns columns, Key taken, int32_t excluded)
      : queue_(shared.queues + lane_id()),
        taken_(taken),
        first_column_(kLater ? columns.first : 0),
        spare_(kSlots - columns.count),
        excluded_(excluded) {
    // Filling the spare slots with the lowest key leaves the k-th pair in the last register.
#pragma unroll
    for (int i = 0; i < kSlots; ++i) kept_[i] = Keys::choose(i < spare_, Key{}, Keys::none());
  }

  NF_DEVICE void offer(bool hit, Key key) {
    if (!hit || (kLater && !(taken_ < key))) return;
    queue_[queued_] = key;
    queued_ += kStride;
  }

  /// Merges until there is room for a batch, or with `all` until nothing waits. Returns whether it
  /// had to.
  template <class T>
  NF_DEVICE bool settle(Cutoff<T>& cutoff, bool all) {
    bool merged = false;
    for (; warp_any(queued_ > (all ? 0 : kBatch * kStride)); merged = true) {
      merge();
      const Pair<T> last = Keys::pair(kept_[kSlots - 1]);
      if (last.index >= 0) cutoff.stop_at(Keys::kOrder, last.distance, last.index);
    }
    return merged;
  }

  /// After settling all. Calls `put(lane, column, key)` in all lanes at once, so that neighbouring
  /// ones have the same row. A negative column is none.
  template <class Put>
  NF_DEVICE void write(Put put) const {
    constexpr int kPiece = kSlots < 2 * kBatch ? kSlots : 2 * kBatch;
    const Key* all_queues = queue_ - lane_id();
#pragma unroll
    for (int first = 0; first < kSlots; first += kPiece) {
      sync_warp();
#pragma unroll
      for (int i = 0; i < kPiece; ++i) queue_[i * kStride] = kept_[first + i];
      sync_warp();
      const int slot = lane_id() % kPiece;
      const int column = first + slot - spare_;
#pragma unroll 2
      for (int lane = lane_id() / kPiece; lane < kWarpSize; lane += kWarpSize / kPiece) {
        put(lane, column < 0 ? -1 : first_column_ + column, all_queues[(slot * kStride) + lane]);
      }
    }
  }

 private:
  NF_DEVICE static void order(Key& low, Key& high) {
    const bool in_order = low < high;
    const Key first = Keys::choose(in_order, low, high);
    high = Keys::choose(in_order, high, low);
    low = first;
  }

  NF_DEVICE void merge() {
    Key batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int at = queued_ - ((i + 1) * kStride);
      batch[i] = at >= 0 ? queue_[at] : Keys::none();
      if (Keys::pair(batch[i]).index == excluded_) batch[i] = Keys::none();
    }
    queued_ = larger(queued_ - (kBatch * kStride), 0);

    // The shortest network for eight keys.
    constexpr int kLows[]{0, 1, 4, 5, 0, 1, 2, 3, 0, 2, 4, 6, 2, 3, 1, 3, 1, 3, 5};
    constexpr int kHighs[]{2, 3, 6, 7, 4, 5, 6, 7, 1, 3, 5, 7, 4, 5, 4, 6, 2, 4, 6};
#pragma unroll
    for (int i = 0; i < 19; ++i) order(batch[kLows[i]], batch[kHighs[i]]);

    // The smaller of each pair, taken from opposite ends, rise and then fall: a bitonic sequence.
#pragma unroll
    for (int i = 0; i < kBatch; ++i) order(kept_[kSlots - 1 - i], batch[i]);
#pragma unroll
    for (int gap = kSlots / 2; gap > 0; gap /= 2) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) {
        if ((i & gap) == 0) order(kept_[i], kept_[i + gap]);
      }
    }
  }

  Key kept_[kSlots];
  Key* queue_;
  int queued_ = 0;  // times `kStride`
  Key taken_;
  int first_column_;
  int spare_;
  int32_t excluded_;
};

/// The nearest pair alone needs no queue.
template <class Keys>
class FirstK<Keys, 1, false> {
  using Key = Keys::Key;

 public:
  static constexpr int kBatch = 16;
  struct Shared {};

  NF_DEVICE FirstK(Shared& /*shared*/, Columns /*columns*/, Key /*taken*/, int32_t excluded)
      : excluded_(excluded) {}

  NF_DEVICE void offer(bool hit, Key key) {
    best_ = Keys::choose(hit && key < best_ && Keys::pair(key).index != excluded_, key, best_);
  }

  template <class T>
  NF_DEVICE bool settle(Cutoff<T>& cutoff, bool /*all*/) {
    const Pair<T> best = Keys::pair(best_);
    if (best.index >= 0) cutoff.stop_at(Keys::kOrder, best.distance, best.index);
    return true;
  }

  template <class Put>
  NF_DEVICE void write(Put put) const {
    put(lane_id(), 0, best_);
  }

 private:
  Key best_ = Keys::none();
  int32_t excluded_;
};

/// For a search without a box: the last key of the earlier passes. Makes the probe keep nothing if
/// its row has ended already.
template <class Keys, bool kLater, class T>
NF_DEVICE typename Keys::Key last_taken(const SearchProblem<T>& problem, const FixedRows<T>& rows,
                                        Columns columns, Probe<T>& probe) {
  if (!kLater || probe.cutoff.limit < 0) return {};
  const int64_t last = rows.indices.get((probe.site.index * rows.k) + columns.first - 1);
  const auto index = static_cast<int32_t>(last + rows.index_base(probe));
  if (last >= 0) return Keys::of(problem.distance(probe.site.index, index), index);
  probe.cutoff.limit = -1;
  return {};
}

/// Likewise writes the lists. Lanes without a query pass -1.
template <class Keys, class Lists, class T>
NF_DEVICE void write_lists(const Lists& lists, const FixedRows<T>& rows, int32_t query,
                           int32_t index_base) {
  lists.write([&](int lane, int column, const typename Keys::Key& key) {
    const int32_t row = shuffle(query, lane);
    const int32_t base = shuffle(index_base, lane);
    if (row < 0 || column < 0) return;
    const Pair<T> pair = Keys::pair(key);
    const bool used = pair.index >= 0;
    rows.write((row * rows.k) + column, used ? pair.distance : kInfinity<T>,
               used ? pair.index - base : -1);
  });
}

}  // namespace nearfield::gpu
