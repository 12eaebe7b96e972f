#pragma once

// From the matches of a query to its row of the result.

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "algorithms/search/select.h"
#include "backends/cpu/search/candidates.h"
#include "backends/cpu/search/sort_pairs.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// The `quickly_counted` of all vectorised passes.
inline constexpr double kQuicklyCounted = 0x1p30;

template <class Out, class Index>
NF_INLINE Vec<Out> load_as(const Index* from) {
  if constexpr (sizeof(Out) < sizeof(Index)) {
    const auto* halves = reinterpret_cast<const Out*>(from);
    return every_other<0, Out>(load(halves), load(halves + kLanes<Out>));
  } else {
    return __builtin_convertvector(load<Index, kLanes<Out>>(from), Vec<Out>);
  }
}

template <class Out, class Index>
NF_INLINE void write_indices(Out* to, const Index* from, int64_t size, int32_t base) {
  for (int64_t at = 0; at < size; at += kLanes<Out>) {
    const Vec<Out> indices = load_as<Out>(from + at);
    store_first(to + at, indices - base,
                static_cast<int>(smaller<int64_t>(size - at, kLanes<Out>)));
  }
}

/// With their roots taken, if the result has distances. It reads up to a vector past them.
template <class T>
NF_INLINE void write_distances(const Rows<T>& rows, Range slots, const T* distances) {
  if (rows.distances == nullptr) return;
  const int64_t size = slots.size();
  T* to = rows.distances + slots.begin;
  const bool take_root = rows.take_root;
  for (int64_t at = 0; at < size; at += kLanes<T>) {
    Vec<T> distance = load(distances + at);
    if (take_root) distance = square_root(distance);
    store_first(to + at, distance, static_cast<int>(smaller<int64_t>(size - at, kLanes<T>)));
  }
}

/// Writes the first pairs to `slots` of the result. It reads up to two vectors past them.
template <class T>
NF_INLINE void write_pairs(const Rows<T>& rows, Range slots, PairArrays<T> pairs, int32_t base) {
  const int64_t size = slots.size();
  if (rows.indices.wide) {
    write_indices(static_cast<int64_t*>(rows.indices.data) + slots.begin, pairs.index, size, base);
  } else {
    write_indices(static_cast<int32_t*>(rows.indices.data) + slots.begin, pairs.index, size, base);
  }
  write_distances(rows, slots, pairs.distance);
}

/// Brings the `kept` pairs that stay in a row of `found` to its front, in the order asked for. A
/// cut row that may have any order comes nearest first.
template <class T>
void arrange_pairs(const Rows<T>& rows, PairArrays<T> pairs, PairArrays<T> spare, int64_t found,
                   int64_t kept) {
  PairSorter<T, Sort::distance> by_distance(pairs, spare);
  if (rows.sort != Sort::index) {
    by_distance.sort({.end = found}, kept);
    return;
  }
  // In index order, a row that the capacity cuts is the start of the row that the cap leaves.
  if (found > rows.max_neighbors) by_distance.sort({.end = found}, rows.max_neighbors);
  PairSorter<T, Sort::index>(pairs, spare).sort({.end = smaller(found, rows.max_neighbors)}, kept);
}

/// Rows lie in the caller's order, which may be random. Each first needs its splits.
template <class T>
NF_INLINE void prefetch_row(const Rows<T>& rows, int32_t query) {
  constexpr int64_t kEnoughForHardware = 6 * kCacheLine;
  const Range slots = rows.slots(query);
  const int64_t index_bytes = rows.indices.wide ? 8 : 4;
  prefetch(static_cast<const char*>(rows.indices.data) + (slots.begin * index_bytes),
           slots.size() * index_bytes, kEnoughForHardware);
  if (rows.distances == nullptr) return;
  prefetch(rows.distances + slots.begin, slots.size() * sizeof(T), kEnoughForHardware);
}

template <class T>
NF_INLINE void prefetch_fixed_row(const FixedRows<T>& rows, int32_t query) {
  constexpr int64_t kEnough = 4 * kCacheLine;
  const int64_t index_bytes = rows.k * (rows.indices.wide ? 8 : 4);
  prefetch(static_cast<const char*>(rows.indices.data) + (query * index_bytes), index_bytes,
           kEnough);
  if (rows.distances != nullptr)
    prefetch(rows.distances + (query * rows.k), rows.k * sizeof(T), kEnough);
}

template <class T>
int64_t longest_row(const Rows<T>& rows, int64_t num_rows) {
  return std::reduce(rows.counts, rows.counts + num_rows, int64_t{0}, std::ranges::max);
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
