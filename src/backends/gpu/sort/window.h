#pragma once

// A block sorts as many pairs as its registers hold.

#include <cstdint>

#include "backends/gpu/block_prefix.h"
#include "backends/gpu/sort/digit_ranks.h"

namespace nearfield::gpu {

inline constexpr int kWindowThreads = 512;
inline constexpr int kWindowItems = 8;
inline constexpr int kWindow = kWindowThreads * kWindowItems;

/// The digit of a key that starts at bit `shift`, without the bits from `end` on.
struct Digit {
  int shift;
  uint32_t mask;

  NF_INLINE Digit(int shift, int end)
      : shift(shift), mask((1U << clamped(end - shift, 0, int{kDigitBits})) - 1) {}

  template <class Key>
  NF_DEVICE uint32_t operator()(Key key) const {
    return static_cast<uint32_t>(key >> shift) & mask;
  }
};

/// A thread's pairs. Padding has the highest key, and so stays at the end.
template <class Key>
struct Window {
  Key keys[kWindowItems];
  int32_t values[kWindowItems];

  NF_DEVICE static int place(int i) {
    return (((static_cast<int>(thread_id()) / kWarpSize * kWindowItems) + i) * kWarpSize) +
           lane_id();
  }

  NF_DEVICE Window(const Key* all_keys, const int32_t* all_values, int size) {
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) {
      keys[i] = place(i) < size ? all_keys[place(i)] : ~Key{0};
      values[i] = place(i) < size ? all_values[place(i)] : 0;
    }
  }

  /// Each of the first `kDigits` threads calls `note(start, count)` about the keys with its digit.
  template <class Note>
  NF_DEVICE void sort_by(Digit digit, Note note) {
    NF_SHARED(counts, DigitCounts<kWindowThreads / kWarpSize>);
    NF_SHARED(starts, uint32_t[kDigits]);
    NF_SHARED(moved, Key[kWindow]);
    const auto digit_of = [&](int i) { return digit(keys[i]); };
    uint32_t ranks[kWindowItems];
    counts.rank(kWindowItems, digit_of, [](int) { return true; }, ranks);
    sync_block();
    const uint32_t count = thread_id() < kDigits ? counts.add_up(thread_id()) : 0;
    uint32_t total = 0;
    const uint32_t start = block_prefix<kWindowThreads>(count, total);
    if (thread_id() < kDigits) {
      starts[thread_id()] = start;
      note(start, count);
    }
    sync_block();
    const int warp = warp_id();
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) {
      ranks[i] += starts[digit_of(i)] + counts.counts[warp][digit_of(i)];
      moved[ranks[i]] = keys[i];
    }
    sync_block();
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) keys[i] = moved[place(i)];
    sync_block();
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) moved[ranks[i]] = static_cast<uint32_t>(values[i]);
    sync_block();
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) values[i] = static_cast<int32_t>(moved[place(i)]);
  }
};

/// Sorts up to `kWindow` pairs by the low `bits` of their keys.
template <class Key>
NF_DEVICE void sort_window(Key* keys, int32_t* values, int size, int bits) {
  Window<Key> window(keys, values, size);
#pragma unroll 1
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    window.sort_by({shift, bits}, [](uint32_t, uint32_t) {});
  }
#pragma unroll
  for (int i = 0; i < kWindowItems; ++i) {
    if (window.place(i) >= size) break;
    keys[window.place(i)] = window.keys[i];
    values[window.place(i)] = window.values[i];
  }
}

template <class Key>
NF_DEVICE void sort_segments_kernel(Block<kWindowThreads> block, int size, Key* keys,
                                    int32_t* values, int bits) {
  const int64_t first = int64_t{block.x} * size;
  sort_window(keys + first, values + first, size, bits);
}

/// Whether a block to each segment beats sorting all as one.
inline bool suits_window(int64_t size) { return size >= kWindow / 8 && size <= kWindow; }

/// The blocks sort those windows of an array that are out of order.
NF_DEVICE inline void sort_windows(int64_t block, int64_t blocks, uint64_t* keys, int32_t* values,
                                   int64_t count, int bits) {
  for (int64_t first = block * kWindow; first < count; first += blocks * kWindow) {
    const auto size = static_cast<int>(smaller<int64_t>(count - first, kWindow));
    bool falls = false;
    for (int at = static_cast<int>(thread_id()) + 1; at < size; at += kWindowThreads) {
      falls = falls || keys[first + at] < keys[first + at - 1];
    }
    if (block_any(falls)) sort_window(keys + first, values + first, size, bits);
  }
}

}  // namespace nearfield::gpu
