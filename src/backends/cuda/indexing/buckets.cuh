#pragma once

// A write of less than a 32-byte sector makes the memory read the sector first, and at random
// addresses both trips are slow. So many short rows are first dealt into buckets by their target.
// A bucket's targets then fit in the cache, where writes to one sector meet.

#include <bit>
#include <cstdint>
#include <cstdlib>

#include "algorithms/indexing/tiles.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/indexing/block_prefix.cuh"
#include "backends/cuda/indexing/streaming.cuh"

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

__device__ inline bool claim(const TargetBitmap& bitmap, RowTarget target) {
  return bitmap.claim(target, [](uint32_t* word, uint32_t bits) { return atomicOr(word, bits); });
}

/// In the kernel after the claims. Its first thread passes the outcome on to the host.
__device__ inline bool has_clashed(const uint32_t* clash, int64_t* mailbox) {
  const bool clashed = *clash != 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) *mailbox = clashed ? 1 : 0;
  return clashed;
}

/// Also claims the targets. A block orders its rows by bucket first, to write them in runs.
static __global__ void __launch_bounds__(Buckets::kThreads)
    deal_rows(const uint32_t* values, int64_t count, const Buckets buckets,
              const TargetBitmap bitmap) {
  constexpr int kThreads = Buckets::kThreads;
  constexpr int kRows = Buckets::kDealtPerThread;
  static_assert(Buckets::kMaxCount == kThreads);
  __shared__ uint32_t starts[kThreads];  // of the buckets in `ordered`
  __shared__ uint32_t shifts[kThreads];  // from there to the slot in the bucket
  __shared__ uint4 ordered[Buckets::kDealtPerBlock];
  starts[threadIdx.x] = 0;
  __syncthreads();

  const int64_t first = int64_t{blockIdx.x} * Buckets::kDealtPerBlock + threadIdx.x;
  uint4 records[kRows];
  bool clash = false;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int64_t at = smaller(first + i * kThreads, count - 1);
    const uint64_t key = buckets.column.pick(at);
    const uint32_t* row = values + at * buckets.row_words;
    clash |= !buckets.column.holds(key);
    records[i] = {__ldg(row), buckets.row_words > 1 ? __ldg(row + 1) : 0,
                  buckets.row_words > 2 ? __ldg(row + 2) : 0,
                  buckets.column.holds(key) ? static_cast<uint32_t>(key) : 0};
  }
  uint32_t ranks[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first + i * kThreads < count)
      ranks[i] = atomicAdd(&starts[records[i].w >> buckets.key_bits], 1);
  }
  __syncthreads();
  const uint32_t size = starts[threadIdx.x];
  const uint32_t slot = size > 0 ? atomicAdd(&buckets.fills[threadIdx.x], size) : 0;
  uint32_t total = 0;
  const uint32_t start = block_prefix<kThreads>(size, total);
  starts[threadIdx.x] = start;
  shifts[threadIdx.x] = slot - start;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first + i * kThreads >= count) continue;
    ordered[starts[records[i].w >> buckets.key_bits] + ranks[i]] = records[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const uint32_t at = i * kThreads + threadIdx.x;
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
static __global__ void __launch_bounds__(Buckets::kThreads)
    empty_buckets(std::byte* base, const Buckets buckets, const uint32_t* clash, int64_t* mailbox) {
  constexpr int kThreads = Buckets::kThreads;
  constexpr int kWords = Buckets::kWordsPerThread;
  const int64_t first = int64_t{blockIdx.x} * Buckets::kEmptiedPerBlock;
  const int64_t bucket = first >> buckets.key_bits;
  const int64_t left = 4 * ((bucket << buckets.key_bits) + buckets.fills[bucket] - first);
  const int64_t stride = buckets.column.byte_stride;
  // Each block fetches its share of the next bucket's targets. A write that has to fetch its own
  // sector takes more than twice as long.
  const int64_t key = first + (int64_t{1} << buckets.key_bits) + 2 * threadIdx.x;
  if (key < buckets.column.length) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(base + key * stride));
  }
  if (has_clashed(clash, mailbox) || left <= 0) return;

  const auto* from = reinterpret_cast<const uint32_t*>(buckets.records + first);
  uint32_t words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const int at = i * kThreads + threadIdx.x;
    words[i] = at < left ? Streaming::load(from + at) : 0;
  }
  const int word = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const int64_t row = __shfl_sync(kAllLanes, words[i], 3, 4);
    if (i * kThreads + threadIdx.x < left && word < buckets.row_words) {
      reinterpret_cast<uint32_t*>(base + row * stride)[word] = words[i];
    }
  }
}

}  // namespace nearfield::gpu
