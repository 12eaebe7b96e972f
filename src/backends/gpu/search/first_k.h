#pragma once

// Each lane keeps the first k pairs of its own query in registers. Inserting a pair would hold up
// the whole warp for one lane, so pairs wait in shared memory, and all lanes merge eight at once.
// A longer row takes several passes, each of which keeps the first pairs after those before it.

#include <cstdint>
#include <type_traits>

#include "algorithms/search/select.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

/// A pair as a number that sorts like it. `none` comes after all pairs, and has the index -1.
template <class T, Sort kOrder, bool kAsDouble>
struct PairKey {
  using Bits = std::conditional_t<kOrder == Sort::index, uint32_t, uint64_t>;
  /// Doubles without a sign sort like their bits, and compare in one instruction instead of two.
  using Type = std::conditional_t<kAsDouble, double, Bits>;

  NF_DEVICE static Type of(T distance, int32_t index) {
    return bits_as<Type>(
        static_cast<Bits>((bits_of(distance) << 32) | static_cast<uint32_t>(index)));
  }

  NF_DEVICE static Type none() { return kLargest<Type>; }
  NF_DEVICE static Type choose(bool first, Type a, Type b) { return first ? a : b; }

  NF_DEVICE static Pair<T> pair(Type key) {
    const uint64_t bits = bits_as<Bits>(key);
    return {from_bits<T>(bits >> 32), static_cast<int32_t>(bits)};
  }
};

template <>
struct PairKey<double, Sort::distance, false> {
  struct alignas(16) Type {
    uint64_t distance;
    uint32_t index;

    NF_DEVICE bool operator<(const Type& other) const {
      return is_below(distance, index, other.distance, other.index);
    }
  };

  NF_DEVICE static Type of(double distance, int32_t index) {
    return {bits_of(distance), static_cast<uint32_t>(index)};
  }

  NF_DEVICE static Type none() { return {kLargest<uint64_t>, kLargest<uint32_t>}; }

  /// Member by member, or the compiler would choose between addresses.
  NF_DEVICE static Type choose(bool first, Type a, Type b) {
    return {first ? a.distance : b.distance, first ? a.index : b.index};
  }

  NF_DEVICE static Pair<double> pair(const Type& key) {
    return {from_bits<double>(key.distance), static_cast<int32_t>(key.index)};
  }
};

/// The columns of the rows that one pass fills.
struct Columns {
  int32_t first;
  int32_t count;
};

/// `kSlots` is a power of two, from 8 and from the number of columns on. `kLater` is for the passes
/// after the first.
template <class T, Sort kOrder, int kSlots, bool kLater, bool kAsDouble = false>
class FirstK {
  using Keys = PairKey<T, kOrder, kAsDouble>;
  using Key = typename Keys::Type;
  static constexpr int kStride = kWarpSize + 1;

 public:
  /// How many pairs may be offered between two calls of `settle`.
  static constexpr int kBatch = 8;

  struct Shared {
    Key queues[2 * kBatch * kStride];
  };

  /// Makes the probe keep nothing if its row has ended already.
  NF_DEVICE FirstK(Shared& shared, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   Columns columns, Probe<T>& probe)
      : queue_(shared.queues + lane_id()),
        first_column_(kLater ? columns.first : 0),
        spare_(kSlots - columns.count) {
    if (kLater && probe.cutoff.limit >= 0) {
      const int64_t last = rows.indices.get((probe.site.index * rows.k) + first_column_ - 1);
      const auto index = static_cast<int32_t>(last + rows.index_base(probe));
      if (last < 0) probe.cutoff.limit = -1;
      if (last >= 0) taken_ = Keys::of(problem.distance(probe.site.index, index), index);
    }
    // Filling the spare slots with the lowest key leaves the k-th pair in the last register.
#pragma unroll
    for (int i = 0; i < kSlots; ++i) kept_[i] = i < spare_ ? Key{} : Keys::none();
  }

  NF_DEVICE void offer(bool hit, T distance, int32_t index) {
    if (!hit || (kLater && !(taken_ < Keys::of(distance, index)))) return;
    queue_[queued_] = Keys::of(distance, index);
    queued_ += kStride;
  }

  /// Merges until there is room for a batch, or with `all` until nothing waits. Tightens the probe.
  NF_DEVICE void settle(Probe<T>& probe, bool all) {
    while (warp_any(queued_ > (all ? 0 : kBatch * kStride))) merge(probe);
  }

  /// After settling all. Lanes without a query pass -1.
  NF_DEVICE void write(const FixedRows<T>& rows, int32_t query, int32_t index_base) const {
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
        const int32_t row = shuffle(query, lane);
        const int32_t base = shuffle(index_base, lane);
        if (row < 0 || column < 0) continue;
        const Pair<T> pair = Keys::pair(all_queues[(slot * kStride) + lane]);
        const bool used = pair.index >= 0;
        rows.write((row * rows.k) + first_column_ + column, used ? pair.distance : kInfinity<T>,
                   used ? pair.index - base : -1);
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

  NF_DEVICE void merge(Probe<T>& probe) {
    Key batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int at = queued_ - ((i + 1) * kStride);
      batch[i] = at >= 0 ? queue_[at] : Keys::none();
      if (Keys::pair(batch[i]).index == probe.excluded) batch[i] = Keys::none();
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
    const Pair<T> last = Keys::pair(kept_[kSlots - 1]);
    if (last.index >= 0) probe.cutoff.stop_at(kOrder, last.distance, last.index);
  }

  Key kept_[kSlots];
  Key* queue_;
  int queued_ = 0;  // times `kStride`
  Key taken_{};     // the last of the earlier passes
  int first_column_;
  int spare_;
};

}  // namespace nearfield::gpu
