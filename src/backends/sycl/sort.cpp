// A stable radix sort in two launches for each digit, since no block may wait for another. Each
// block counts the digits in its share of the keys, and then moves that share a window at a time.

#include "backends/gpu/sort/window.h"

namespace nearfield::gpu {
namespace {

constexpr int kMostBlocks = 256;
/// The counts of so many blocks are also added up, so that none has to read those of all others.
constexpr int kTeamSize = 16;
constexpr int kTeamCounts = kMostBlocks / kTeamSize * kDigits;

template <class Key>
struct Pass {
  const Key* keys;
  const int32_t* values;
  int64_t count;
  int64_t share;
  Digit digit;
  uint32_t* block_counts;
  uint32_t* team_counts;   ///< From zero.
  const int64_t* longest;  ///< Of the runs that are out of order. Null if that is all keys.

  [[nodiscard]] NF_DEVICE bool is_needed() const {
    return longest == nullptr || *longest > kWindow;
  }
};

template <class Key>
NF_DEVICE void count_digits(Block<kWindowThreads> block, const Pass<Key>& pass) {
  NF_SHARED(counts, uint32_t[kDigits]);
  if (!pass.is_needed()) return;
  const unsigned own = thread_id();
  if (own < kDigits) counts[own] = 0;
  sync_block();
  const int64_t end = smaller((block.x + 1) * pass.share, pass.count);
  for (int64_t first = (block.x * pass.share) + own; first < end; first += kWindow) {
    Key keys[kWindowItems];
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) {
      keys[i] = pass.keys[smaller(first + (i * kWindowThreads), end - 1)];
    }
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) {
      if (first + (i * kWindowThreads) < end) SharedAtomics::add(&counts[pass.digit(keys[i])], 1);
    }
  }
  sync_block();
  if (own >= kDigits) return;
  pass.block_counts[(block.x * kDigits) + own] = counts[own];
  GlobalAtomics::add(&pass.team_counts[(block.x / kTeamSize * kDigits) + own], counts[own]);
}

/// For each of the first threads, where the block's first key with its digit goes.
template <class Key>
NF_DEVICE uint32_t first_place(const BlockPlace& block, const Pass<Key>& pass) {
  uint32_t all = 0;
  uint32_t before = 0;
  if (const unsigned own = thread_id(); own < kDigits) {
    const unsigned team = block.x / kTeamSize;
#pragma unroll
    for (unsigned other = 0; other < kMostBlocks / kTeamSize; ++other) {
      const uint32_t count = pass.team_counts[(other * kDigits) + own];
      all += count;
      before += other < team ? count : 0;
    }
#pragma unroll
    for (unsigned member = 0; member < kTeamSize; ++member) {
      const unsigned other = (team * kTeamSize) + member;
      before += other < block.x ? pass.block_counts[(other * kDigits) + own] : 0;
    }
  }
  uint32_t total = 0;
  return block_prefix<kWindowThreads>(all, total) + before;
}

template <class Key>
NF_DEVICE void move_by_digit(Block<kWindowThreads> block, const Pass<Key>& pass, Key* keys,
                             int32_t* values) {
  NF_SHARED(shifts, uint32_t[kDigits]);  // from a place in the window to that among all keys
  if (!pass.is_needed()) return;
  uint32_t next = first_place(block, pass);
  const int64_t end = smaller((block.x + 1) * pass.share, pass.count);
  for (int64_t first = block.x * pass.share; first < end; first += kWindow) {
    const auto size = static_cast<int>(smaller<int64_t>(end - first, kWindow));
    Window<Key> window(pass.keys + first, pass.values + first, size);
    window.sort_by(pass.digit, [&](uint32_t start, uint32_t count) {
      shifts[thread_id()] = next - start;
      next += count;
    });
#pragma unroll
    for (int i = 0; i < kWindowItems; ++i) {
      if (window.place(i) >= size) break;
      const uint32_t place = shifts[pass.digit(window.keys[i])] + window.place(i);
      keys[place] = window.keys[i];
      values[place] = window.values[i];
    }
  }
}

/// With `longest`, the device decides whether to sort, and the arrays are not exchanged.
template <class Key>
void sort_in_passes(Executor& exec, Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count,
                    int bits, const int64_t* longest) {
  const int passes = static_cast<int>(longest != nullptr ? 2 * ceil_div(bits, 2 * kDigitBits)
                                                         : ceil_div(bits, kDigitBits));
  const int64_t share = ceil_div(count, kMostBlocks * kWindow) * kWindow;
  const LaunchShape shape{blocks_for(count, share), kWindowThreads};
  auto other_keys = exec.scratch<Key>(count);
  auto other_values = exec.scratch<int32_t>(count);
  const auto block_counts = exec.scratch<uint32_t>(shape.blocks.x * kDigits);
  const auto team_counts = exec.scratch<uint32_t>(passes * kTeamCounts);
  exec.zero(team_counts.get(), passes * kTeamCounts * sizeof(uint32_t));
  for (int number = 0; number < passes; ++number) {
    const Pass<Key> pass{.keys = keys.get(),
                         .values = values.get(),
                         .count = count,
                         .share = share,
                         .digit = {number * kDigitBits, bits},
                         .block_counts = block_counts.get(),
                         .team_counts = team_counts.get() + (number * kTeamCounts),
                         .longest = longest};
    exec.launch("count_digits", kernel<count_digits<Key>>(), shape, pass);
    exec.launch("move_by_digit", kernel<move_by_digit<Key>>(), shape, pass, other_keys.get(),
                other_values.get());
    keys.swap(other_keys);
    values.swap(other_values);
  }
}

NF_DEVICE void sort_short_runs(Block<kWindowThreads> block, const int64_t* longest, uint64_t* keys,
                               int32_t* values, int64_t count, int bits) {
  if (*longest > 0 && *longest <= kWindow)
    sort_windows(block.x, block.grid.x, keys, values, count, bits);
}

}  // namespace

template <class Key>
void Executor::sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits) {
  if (count < 2 || bits == 0) return;
  if (!limits().runs_shared_kernels) return sort_with_any_groups(keys, values, count, bits);
  if (count > kWindow) return sort_in_passes(*this, keys, values, count, bits, nullptr);
  launch("sort_segments", kernel<sort_segments_kernel<Key>>(), {1, kWindowThreads},
         static_cast<int>(count), keys.get(), values.get(), bits);
}

template void Executor::sort_by_key(Scratch<uint32_t>&, Scratch<int32_t>&, int64_t, int);
template void Executor::sort_by_key(Scratch<uint64_t>&, Scratch<int32_t>&, int64_t, int);

void Executor::sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                             int64_t count, int bits) {
  if (!limits().runs_shared_kernels || !suits_window(size)) {
    return sort_by_key(keys, values, count, bits + segment_bits(size, count));
  }
  launch("sort_segments", kernel<sort_segments_kernel<uint64_t>>(),
         {blocks_for(count, size), kWindowThreads}, static_cast<int>(size), keys.get(),
         values.get(), bits);
}

void Executor::sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                         int64_t count, int bits) {
  if (!limits().runs_shared_kernels) return sort_by_key(keys, values, count, bits);
  launch("sort_short_runs", kernel<sort_short_runs>(), {blocks_for(count, kWindow), kWindowThreads},
         longest, keys.get(), values.get(), count, bits);
  sort_in_passes(*this, keys, values, count, bits, longest);
}

}  // namespace nearfield::gpu
