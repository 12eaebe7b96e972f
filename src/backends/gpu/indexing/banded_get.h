#pragma once

// Getting short rows at random from a table that is larger than the cache fetches several times
// the bytes that it uses. So each tile of the result is first ordered by the band of the table that
// a row comes from, then filled band after band for all tiles, and last put back in order.

#include <bit>
#include <cstdint>
#include <cstdlib>

#include "backends/gpu/indexing/buckets.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

struct Bands {
  static constexpr int kMaxCount = kWarpSize;
  static constexpr int kLeastKeyBits = 19;
  static constexpr int kThreads = 256;
  static constexpr int kRowsPerThread = 8;
  static constexpr int kTileRows = kThreads * kRowsPerThread;
  static constexpr int64_t kMostBytes = 16 << 20;

  Column column;
  int64_t num_rows;
  int key_bits;  ///< Of the rows in one band.
  int count;
  uint32_t* keys = nullptr;    ///< In the order of the bands, within each tile.
  uint16_t* ranks = nullptr;   ///< Where each row stands in that order.
  uint16_t* starts = nullptr;  ///< [tiles, kMaxCount + 1]

  explicit Bands(const PickedRows& rows)
      : column(rows.columns[0]),
        num_rows(rows.count),
        key_bits(larger<int>(kLeastKeyBits, std::bit_width((rows.num_keys - 1) / kMaxCount))),
        count(static_cast<int>(((column.length - 1) >> key_bits) + 1)) {}

  /// Provided that the index is scattered.
  static bool pay(const Transfer& transfer, int64_t cache_bytes) {
    const Column& column = transfer.rows.columns[0];
    const int64_t bytes = column.length * std::abs(column.byte_stride);
    return Buckets::has_short_rows(transfer) && column.itemsize >= 4 && bytes > 2 * cache_bytes &&
           bytes <= kMaxCount * kMostBytes && transfer.rows.count >= column.length;
  }

  [[nodiscard]] NF_HD int64_t num_tiles() const { return ceil_div(num_rows, kTileRows); }

  [[nodiscard]] NF_DEVICE int rows_in(int64_t tile) const {
    return static_cast<int>(smaller<int64_t>(num_rows - (tile * kTileRows), kTileRows));
  }
};

/// Tells from a sample whether entries that follow each other are mostly far apart.
NF_DEVICE inline void probe_scatter(Block<Bands::kThreads> /*block*/, const Bands& bands,
                                    int64_t* mailbox) {
  const int64_t at = (bands.num_rows - 1) / Bands::kThreads * thread_id();
  const uint64_t first = bands.column.pick(at);
  const uint64_t second = bands.column.pick(at + 1);
  const int near =
      block_count((larger(first, second) - smaller(first, second)) >> Bands::kLeastKeyBits == 0);
  if (thread_id() == 0) *mailbox = near < Bands::kThreads / 4 ? 1 : 0;
}

/// Writes to the mailbox if an entry is out of range.
NF_DEVICE inline void order_by_band(Block<Bands::kThreads> block, const Bands& bands,
                                    int64_t* mailbox) {
  constexpr int kRows = Bands::kRowsPerThread;
  NF_SHARED(starts, uint32_t[Bands::kMaxCount]);
  NF_SHARED(ordered, uint32_t[Bands::kTileRows]);
  if (thread_id() < Bands::kMaxCount) starts[thread_id()] = 0;
  sync_block();
  const int64_t first = int64_t{block.x} * Bands::kTileRows;
  const int size = bands.rows_in(block.x);
  const auto own = [](int i) { return static_cast<int>((i * Bands::kThreads) + thread_id()); };
  uint64_t picks[kRows];
  const auto pick_all = [&](Column column, uint8_t itemsize) {
    column.itemsize = itemsize;
#pragma unroll
    for (int i = 0; i < kRows; ++i) picks[i] = column.pick(first + smaller(own(i), size - 1));
  };
  // With the size of an entry known, no branch is left between the loads.
  bands.column.itemsize == 8 ? pick_all(bands.column, 8) : pick_all(bands.column, 4);
  uint32_t keys[kRows];
  uint32_t ranks[kRows];
  bool bad = false;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    bad |= !bands.column.holds(picks[i]);
    keys[i] = bands.column.holds(picks[i]) ? static_cast<uint32_t>(picks[i]) : 0;
    if (own(i) < size) ranks[i] = SharedAtomics::add(&starts[keys[i] >> bands.key_bits], 1);
  }
  if (block_any(bad) && thread_id() == 0) *mailbox = 1;
  if (thread_id() < Bands::kMaxCount) {
    const uint32_t end = warp_prefix_sum(starts[thread_id()]);
    starts[thread_id()] = end - starts[thread_id()];
    uint16_t* listed = bands.starts + (int64_t{block.x} * (Bands::kMaxCount + 1));
    if (thread_id() == 0) listed[0] = 0;
    listed[thread_id() + 1] = end;
  }
  sync_block();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (own(i) >= size) break;
    const uint32_t rank = starts[keys[i] >> bands.key_bits] + ranks[i];
    ordered[rank] = keys[i];
    store_once(bands.ranks + first + own(i), static_cast<uint16_t>(rank));
  }
  sync_block();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (own(i) < size) store_once(bands.keys + first + own(i), ordered[own(i)]);
  }
}

/// A warp to a tile, and `block.y` to a band.
template <int kWords>
NF_DEVICE void fetch_band(Block<Bands::kThreads> block, const Bands& bands, const std::byte* base,
                          uint32_t* out) {
  constexpr int kAtOnce = 8;
  const int64_t tile = (int64_t{block.x} * (Bands::kThreads / kWarpSize)) + warp_id();
  if (tile >= bands.num_tiles()) return;
  const uint16_t* starts = bands.starts + (tile * (Bands::kMaxCount + 1)) + block.y;
  const uint32_t begin = kWords * starts[0];
  const uint32_t end = kWords * starts[1];
  if (begin == end) return;
  const uint32_t* keys = bands.keys + (tile * Bands::kTileRows);
  out += tile * Bands::kTileRows * kWords;
  for (uint32_t first = (begin / kWarpSize * kWarpSize) + lane_id(); first < end;
       first += kAtOnce * kWarpSize) {
    const auto at = [&](int i) { return clamped(first + (i * kWarpSize), begin, end - 1); };
    uint32_t words[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) words[i] = load_constant(keys + (at(i) / kWords));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const auto* row =
          reinterpret_cast<const uint32_t*>(base + (words[i] * bands.column.byte_stride));
      words[i] = load_constant(row + (at(i) % kWords));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (at(i) == first + (i * kWarpSize)) store_once(out + at(i), words[i]);
    }
  }
}

template <int kWords>
NF_DEVICE void restore_order(Block<Bands::kThreads> block, const Bands& bands, uint32_t* out) {
  NF_SHARED(ordered, uint32_t[Bands::kTileRows * kWords]);
  NF_SHARED(ranks, uint4[Bands::kThreads]);
  const int64_t first = int64_t{block.x} * Bands::kTileRows;
  const uint32_t size = kWords * bands.rows_in(block.x);
  out += first * kWords;
  const uint4 own_ranks =
      load_once(reinterpret_cast<const uint4*>(bands.ranks + first) + thread_id());
#pragma unroll
  for (int i = 0; i < Bands::kRowsPerThread * kWords; ++i) {
    const uint32_t at = (i * Bands::kThreads) + thread_id();
    ordered[at] = load_once(out + smaller(at, size - 1));
  }
  ranks[thread_id()] = own_ranks;
  sync_block();
#pragma unroll 8
  for (uint32_t at = thread_id(); at < size; at += Bands::kThreads) {
    const uint16_t rank = reinterpret_cast<const uint16_t*>(ranks)[at / kWords];
    store_once(out + at, ordered[(rank * kWords) + (at % kWords)]);
  }
}

}  // namespace nearfield::gpu
