#pragma once

// From the counts of a radius search to its splits, and their total to the host. With few rows, the
// host's calls take longer than the device's work, so all of that is one launch.

#include <cstdint>
#include <optional>

#include "algorithms/search/radius_search.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kLayoutThreads = 512;

/// Stands for the total if the counts are not to be used.
inline constexpr int64_t kUnsoundCounts = -2;

struct AlwaysSound {
  NF_DEVICE bool operator()() const { return true; }
};

template <class IsSound>
struct Layout {
  const int64_t* counts;
  int64_t* splits;
  int64_t* overflow;
  int64_t num_rows;
  int64_t cap;
  int64_t* mailbox;
  IsSound is_sound;

  NF_DEVICE void post(int64_t total) const {
    *overflow = 0;
    *mailbox = is_sound() ? total : kUnsoundCounts;
  }
};

/// Each block sums all rows before its own.
template <class IsSound>
NF_DEVICE void lay_out_kernel(Block<kLayoutThreads> block, const Layout<IsSound>& layout) {
  constexpr int kWarps = kLayoutThreads / kWarpSize;
  NF_SHARED(own_sums, int64_t[kWarps]);
  NF_SHARED(earlier_sums, int64_t[kWarps]);
  const auto add = [](int64_t a, int64_t b) { return a + b; };
  const int64_t row = (int64_t{block.x} * kLayoutThreads) + thread_id();
  const int64_t size = row < layout.num_rows ? smaller(layout.counts[row], layout.cap) : 0;
  int64_t earlier = 0;
#pragma unroll 16
  for (unsigned other = 0; other < block.x; ++other)
    earlier += smaller(layout.counts[(other * kLayoutThreads) + thread_id()], layout.cap);
  earlier = warp_reduce(earlier, add);
  int64_t end = size;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const int64_t before = shuffle_up(end, step);
    if (lane_id() >= step) end += before;
  }
  const int warp = warp_id();
  if (lane_id() == kWarpSize - 1) {
    own_sums[warp] = end;
    earlier_sums[warp] = earlier;
  }
  sync_block();
  const int lane = lane_id();
  const int64_t share =
      (lane < kWarps ? earlier_sums[lane] : 0) + (lane < warp ? own_sums[lane] : 0);
  const int64_t begin = warp_reduce(share, add) + end - size;
  if (row <= layout.num_rows) layout.splits[row] = begin;
  if (row == layout.num_rows) layout.post(begin);
}

template <class IsSound>
NF_DEVICE void post_total_kernel(Block<kWarpSize> /*block*/, const Layout<IsSound>& layout) {
  if (thread_id() == 0) layout.post(layout.splits[layout.num_rows]);
}

/// Returns the number of pairs, or `kUnsoundCounts` unless `is_sound()` on the device.
template <class IsSound>
int64_t lay_out_if(Executor& exec, const Neighbors& found, std::optional<int64_t> max_neighbors,
                   IsSound is_sound) {
  constexpr int64_t kFewRows = 1 << 15;
  const Mailbox total(exec);
  const Layout<IsSound> layout{.counts = found.counts.data<int64_t>(),
                               .splits = found.splits.data<int64_t>(),
                               .overflow = found.overflow.data<int64_t>(),
                               .num_rows = found.counts.size(),
                               .cap = max_neighbors.value_or(kLargest<int64_t>),
                               .mailbox = total.slot(),
                               .is_sound = is_sound};
  if (layout.num_rows <= kFewRows) {
    exec.launch("lay_out", kernel<lay_out_kernel<IsSound>>(),
                {blocks_for(layout.num_rows + 1, kLayoutThreads), kLayoutThreads}, layout);
  } else {
    lay_out_rows(exec, found, max_neighbors);
    exec.launch("post_total", kernel<post_total_kernel<IsSound>>(), {1, kWarpSize}, layout);
  }
  return total.on_arrival();
}

}  // namespace nearfield::gpu
