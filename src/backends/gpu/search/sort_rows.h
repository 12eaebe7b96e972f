#pragma once

// Sorts filled rows in place and takes the roots: a warp to a short row, a block to a long one.

#include <cstdint>

#include "algorithms/search/row_order.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kSortThreads = 256;
inline constexpr int kShortRow = 256;

/// `kSize` threads that work on one row: a warp or the block.
template <int kSize>
struct Team {
  NF_DEVICE static int rank() { return static_cast<int>(thread_id()) % kSize; }
  NF_DEVICE static void sync() { kSize == kWarpSize ? sync_warp() : sync_block(); }
};

template <class T>
struct SharedRow {
  Pair<T>* pairs;

  NF_DEVICE Pair<T> get(uint32_t at) const { return pairs[at]; }
  NF_DEVICE void set(uint32_t at, const Pair<T>& pair) const { pairs[at] = pair; }
};

/// The bitonic network in which every comparison moves the smaller pair down. Padding to a power of
/// two would never move, so it can be left out.
template <int kTeamSize, class Row>
NF_DEVICE void bitonic_sort(const Row& row, uint32_t size, Sort sort) {
  for (uint32_t half = 1; half < size; half *= 2) {
    for (uint32_t gap = half; gap > 0; gap /= 2) {
      const uint32_t partner = gap == half ? (2 * half) - 1 : gap;
      for (uint32_t i = Team<kTeamSize>::rank();; i += kTeamSize) {
        const uint32_t low = i + (i & -gap);
        const uint32_t high = low ^ partner;
        if (low >= size) break;
        if (high >= size) continue;
        const auto first = row.get(low);
        const auto second = row.get(high);
        if (comes_before(sort, second, first)) {
          row.set(low, second);
          row.set(high, first);
        }
      }
      Team<kTeamSize>::sync();
    }
  }
}

/// Goes through `buffer` if the row fits.
template <int kTeamSize, class T, int kBufferSize>
NF_DEVICE void sort_row(const SearchProblem<T>& problem, const Rows<T>& rows, int32_t query,
                        Pair<T> (&buffer)[kBufferSize]) {
  const auto row = StoredRow<T>::of(problem, rows, problem.probe({0, 0, 0, query}));
  const auto size = static_cast<uint32_t>(row.slots.size());
  const bool fits = size <= kBufferSize;
  if (fits) {
    for (uint32_t i = Team<kTeamSize>::rank(); i < size; i += kTeamSize) buffer[i] = row.get(i);
    Team<kTeamSize>::sync();
    bitonic_sort<kTeamSize>(SharedRow<T>{buffer}, size, rows.sort);
  } else {
    bitonic_sort<kTeamSize>(row, size, rows.sort);
  }
  for (uint32_t i = Team<kTeamSize>::rank(); i < size; i += kTeamSize) {
    Pair<T> pair = fits ? buffer[i] : row.get(i);
    if (rows.take_root) pair.distance = std::sqrt(pair.distance);
    row.set(i, pair);
  }
}

template <class T>
NF_DEVICE void sort_short_rows_kernel(Block<kSortThreads> block, const SearchProblem<T>& problem,
                                      const Rows<T>& rows) {
  constexpr int kWarps = kSortThreads / kWarpSize;
  NF_SHARED(buffers, Pair<T>[kWarps][kShortRow]);
  const int warp = warp_id();
  const int64_t query = (int64_t{block.x} * kWarps) + warp;
  if (query >= problem.queries.size || rows.slots(query).size() > kShortRow) return;
  sort_row<kWarpSize>(problem, rows, static_cast<int32_t>(query), buffers[warp]);
}

/// Each thread looks at one row. A block's rows lie far apart, since long rows come in runs.
template <class T>
NF_DEVICE void sort_long_rows_kernel(Block<kSortThreads> block, const SearchProblem<T>& problem,
                                     const Rows<T>& rows) {
  NF_SHARED(buffer, Pair<T>[(32 << 10) / sizeof(Pair<T>)]);
  NF_SHARED(long_rows, int32_t[kSortThreads]);
  NF_SHARED(num_long_rows, int);
  if (thread_id() == 0) num_long_rows = 0;
  sync_block();
  const int64_t query = (int64_t{thread_id()} * block.grid.x) + block.x;
  if (query < problem.queries.size && rows.slots(query).size() > kShortRow) {
    long_rows[SharedAtomics::add(&num_long_rows, 1)] = static_cast<int32_t>(query);
  }
  sync_block();
  for (int i = 0; i < num_long_rows; ++i) {
    sort_row<kSortThreads>(problem, rows, long_rows[i], buffer);
    sync_block();
  }
}

}  // namespace nearfield::gpu
