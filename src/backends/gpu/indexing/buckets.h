#pragma once

// A write of less than a 32-byte sector makes the memory read the sector first, and at random
// addresses both trips are slow. So many short rows are first dealt into buckets by their target.
// A bucket's targets then fit in the cache, where writes to one sector meet.

#include <bit>
#include <cstdint>
#include <cstdlib>

#include "backends/gpu/block_prefix.h"
#include "backends/gpu/indexing/tiles.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

struct Buckets {
  static constexpr int kMaxCount = 256;
  static constexpr int kLeastKeyBits = 19;  // longer runs to write, and still a few MB of targets
  static constexpr int64_t kMaxKeys = int64_t{kMaxCount} << 20;  // two buckets fit in the cache
  static constexpr int kThreads = 256;
  static constexpr int kDealtPerThread = 8;
  static constexpr int kDealtPerBlock = kThreads * kDealtPerThread;
  static constexpr int kWordsPerThread = 8;
  static constexpr int kEmptiedPerBlock = kThreads * kWordsPerThread / 4;

  /// A row of up to three words, and last its key. Without repeats, a bucket gets no more rows than
  /// it has targets.
  uint4* records = nullptr;
  uint32_t* fills = nullptr;
  Column column;
  int key_bits;  ///< Of the targets in one bucket.
  int count;
  int row_words;

  /// Of up to three words, close together, and picked by one plain list.
  static bool has_short_rows(const Transfer& transfer) {
    const PickedRows& rows = transfer.rows;
    return rows.num_columns == 1 && rows.num_axes == 1 && rows.columns[0].varying_axes == 1 &&
           transfer.unit_bytes >= 4 && transfer.row_bytes <= 12 &&
           std::abs(rows.columns[0].byte_stride) <= 16;
  }

  static bool pay(const Transfer& transfer, int64_t cache_bytes) {
    const PickedRows& rows = transfer.rows;
    const Column& column = rows.columns[0];
    return has_short_rows(transfer) && column.length * std::abs(column.byte_stride) > cache_bytes &&
           column.length <= kMaxKeys && rows.count >= column.length / 4 &&
           rows.count <= column.length;
  }

  explicit Buckets(const Transfer& transfer)
      : column(transfer.rows.columns[0]),
        key_bits(
            larger<int>(kLeastKeyBits, std::bit_width((transfer.rows.num_keys - 1) / kMaxCount))),
        count(static_cast<int>(((column.length - 1) >> key_bits) + 1)),
        row_words(static_cast<int>(transfer.row_bytes / 4)) {}

  [[nodiscard]] int64_t capacity() const { return int64_t{count} << key_bits; }
};

NF_DEVICE inline bool claim(const TargetBitmap& bitmap, RowTarget target) {
  return bitmap.claim(
      target, [](uint32_t* word, uint32_t bits) { return GlobalAtomics::set_bits(word, bits); });
}

/// In the kernel after the claims. Its first thread passes the outcome on to the host.
NF_DEVICE inline bool has_clashed(const BlockPlace& block, const uint32_t* clash,
                                  int64_t* mailbox) {
  const bool clashed = *clash != 0;
  if (block.x == 0 && thread_id() == 0) *mailbox = clashed ? 1 : 0;
  return clashed;
}

/// Also claims the targets. A block orders its rows by bucket first, to write them in runs.
NF_DEVICE inline void deal_rows(Block<Buckets::kThreads> block, const uint32_t* values,
                                int64_t count, const Buckets& buckets, const TargetBitmap& bitmap) {
  constexpr int kThreads = Buckets::kThreads;
  constexpr int kRows = Buckets::kDealtPerThread;
  static_assert(Buckets::kMaxCount == kThreads);
  NF_SHARED(starts, uint32_t[kThreads]);  // of the buckets in `ordered`
  NF_SHARED(shifts, uint32_t[kThreads]);  // from there to the slot in the bucket
  NF_SHARED(ordered, uint4[Buckets::kDealtPerBlock]);
  starts[thread_id()] = 0;
  sync_block();

  const int64_t first = int64_t{block.x} * Buckets::kDealtPerBlock + thread_id();
  uint4 records[kRows];
  bool clash = false;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int64_t at = smaller(first + i * kThreads, count - 1);
    const uint64_t key = buckets.column.pick(at);
    const uint32_t* row = values + at * buckets.row_words;
    clash |= !buckets.column.holds(key);
    records[i] = {load_constant(row), buckets.row_words > 1 ? load_constant(row + 1) : 0,
                  buckets.row_words > 2 ? load_constant(row + 2) : 0,
                  buckets.column.holds(key) ? static_cast<uint32_t>(key) : 0};
  }
  uint32_t ranks[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first + i * kThreads < count)
      ranks[i] = SharedAtomics::add(&starts[records[i].w >> buckets.key_bits], 1);
  }
  sync_block();
  const uint32_t size = starts[thread_id()];
  const uint32_t slot = size > 0 ? GlobalAtomics::add(&buckets.fills[thread_id()], size) : 0;
  uint32_t total = 0;
  const uint32_t start = block_prefix<kThreads>(size, total);
  starts[thread_id()] = start;
  shifts[thread_id()] = slot - start;
  sync_block();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first + i * kThreads >= count) continue;
    ordered[starts[records[i].w >> buckets.key_bits] + ranks[i]] = records[i];
  }
  sync_block();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const uint32_t at = i * kThreads + thread_id();
    if (at >= total) continue;
    const uint4 record = ordered[at];
    const uint32_t bucket = record.w >> buckets.key_bits;
    const uint32_t place = shifts[bucket] + at;
    clash |= claim(bitmap, {.byte_offset = 0, .key = record.w});
    // Only repeats overfill a bucket, and they clash.
    if (place >> buckets.key_bits == 0)
      buckets.records[(bucket << buckets.key_bits) + place] = record;
  }
  if (clash) *bitmap.clash = 1;
}

/// Four neighbouring threads share a record, so that its words go out together.
NF_DEVICE inline void empty_buckets(Block<Buckets::kThreads> block, std::byte* base,
                                    const Buckets& buckets, const uint32_t* clash,
                                    int64_t* mailbox) {
  constexpr int kThreads = Buckets::kThreads;
  constexpr int kWords = Buckets::kWordsPerThread;
  const int64_t first = int64_t{block.x} * Buckets::kEmptiedPerBlock;
  const int64_t bucket = first >> buckets.key_bits;
  const int64_t left = 4 * ((bucket << buckets.key_bits) + buckets.fills[bucket] - first);
  const int64_t stride = buckets.column.byte_stride;
  // Each block fetches its share of the next bucket's targets. A write that has to fetch its own
  // sector takes more than twice as long.
  const int64_t key = first + (int64_t{1} << buckets.key_bits) + 2 * thread_id();
  if (key < buckets.column.length) prefetch(reinterpret_cast<uint32_t*>(base + (key * stride)));
  if (has_clashed(block, clash, mailbox) || left <= 0) return;

  const auto* from = reinterpret_cast<const uint32_t*>(buckets.records + first);
  uint32_t words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const int at = i * kThreads + thread_id();
    words[i] = at < left ? load_once(from + at) : 0;
  }
  const int word = thread_id() % 4;
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const int64_t row = shuffle(words[i], 3, 4);
    if (i * kThreads + thread_id() < left && word < buckets.row_words) {
      reinterpret_cast<uint32_t*>(base + row * stride)[word] = words[i];
    }
  }
}

}  // namespace nearfield::gpu
