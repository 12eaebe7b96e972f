#pragma once

// From ids to the slots of each segment.

#include <bit>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "algorithms/segments/strips.h"
#include "core/segment_ops.h"

namespace nearfield::segment {

template <class Exec>
IndexSurvey survey(const Context& ctx, const TensorView& tensor, const IndexRule& given) {
  // Each item ends in an atomic operation on one address, and a GPU does about one a nanosecond.
  constexpr int64_t kMostItems = 1 << 16;
  Exec exec(ctx);
  const IndexArray indices = IndexArray::of(tensor);
  const IndexRule rule = given;
  const int64_t size = tensor.size();
  const int64_t each = larger(ceil_div(size, kMostItems), Exec::kSerialItems);
  const int64_t items = ceil_div(size, each);
  const auto memory = exec.template scratch<IndexSurvey>(1);
  IndexSurvey* found = memory.get();
  // It holds how far the first bad index is from the end, and the largest plus one.
  exec.zero(found, sizeof *found);
  find_extremes(
      exec, "survey_indices", items,
      [=] NF_HD(int64_t item) {
        IndexSurvey own{.first_bad = 0, .largest = -1};
        for (int64_t step = 0; step < each; ++step) {
          const int64_t at = kHasFewThreads<Exec> ? (item * each) + step : (step * items) + item;
          if (at >= size) break;
          const int64_t index = indices.get(at);
          const int64_t lowest = rule.never_falls && at > 0 ? indices.get(at - 1) : 0;
          if (index < lowest || index > rule.highest)
            own.first_bad = larger(own.first_bad, size - at);
          own.largest = larger(own.largest, smaller(index, rule.highest));
        }
        if (own.first_bad > 0) Exec::atomic_max(&found->first_bad, own.first_bad);
        if (rule.wants_largest) Exec::atomic_max(&found->largest, own.largest + 1);
      },
      each);
  const IndexSurvey all = exec.read(found);
  return {.first_bad = size - all.first_bad, .largest = all.largest - 1};
}

/// For each of `num_segments + 1` numbers, how many of the sorted keys are below it.
template <class Exec, class Keys>
Scratch<int64_t> count_below(Exec& exec, Keys keys, int64_t size, int64_t num_segments) {
  constexpr int64_t kEach = kHasFewThreads<Exec> ? Exec::kSerialItems : 1;
  auto memory = exec.template scratch<int64_t>(num_segments + 1);
  int64_t* splits = memory.get();
  exec.for_each(
      "find_splits", ceil_div(num_segments + 1, kEach),
      [=] NF_HD(int64_t item) {
        int64_t begin = 0;
        for (int64_t id = item * kEach; id < smaller((item + 1) * kEach, num_segments + 1); ++id) {
          // After the first, in growing steps from the one before.
          int64_t step = id == item * kEach ? size : 8;
          for (; begin + step < size && keys.get(begin + step) < id; step *= 2) begin += step;
          begin = first_where(begin, smaller(begin + step, size),
                              [&](int64_t at) { return keys.get(at) >= id; });
          splits[id] = begin;
        }
      },
      30 * kEach);
  return memory;
}

struct SortedRows {
  Scratch<uint32_t> keys;  ///< The ids, with `num_segments` for those out of range.
  Scratch<int32_t> rows;
  Scratch<int64_t> splits;
};

template <class Exec>
SortedRows sort_rows(Exec& exec, IndexArray ids, Range rows, int64_t num_segments) {
  SortedRows sorted{exec.template scratch<uint32_t>(rows.size()),
                    exec.template scratch<int32_t>(rows.size()),
                    {}};
  uint32_t* key = sorted.keys.get();
  int32_t* row = sorted.rows.get();
  exec.for_each("segment_keys", rows.size(), [=] NF_HD(int64_t i) {
    key[i] = static_cast<uint32_t>(smaller<uint64_t>(ids.get(rows.begin + i), num_segments));
    row[i] = static_cast<int32_t>(rows.begin + i);
  });
  exec.sort_by_key(sorted.keys, sorted.rows, rows.size(),
                   static_cast<int>(std::bit_width<uint64_t>(num_segments)));
  sorted.splits =
      count_below(exec, IndexArray{.data = sorted.keys.get()}, rows.size(), num_segments);
  return sorted;
}

/// A sort takes a little over 16 bytes a row. Two halves and their merge take three quarters of
/// that.
template <class Exec>
SegmentSlots sort_in_halves(Exec& exec, IndexArray ids, int64_t num_rows, int64_t num_segments) {
  const int64_t half = num_rows / 2;
  const SortedRows early = sort_rows(exec, ids, {0, half}, num_segments);
  const SortedRows late = sort_rows(exec, ids, {half, num_rows}, num_segments);
  const auto merged = exec.template scratch<int32_t>(num_rows);
  int32_t* rows = merged.get();
  const uint32_t* early_keys = early.keys.get();
  const uint32_t* late_keys = late.keys.get();
  const int32_t* early_rows = early.rows.get();
  const int32_t* late_rows = late.rows.get();
  int64_t* early_splits = early.splits.get();
  const int64_t* late_splits = late.splits.get();
  exec.for_each(
      "merge_halves", num_rows,
      [=] NF_HD(int64_t i) {
        if (i < half) {
          rows[i + late_splits[early_keys[i]]] = early_rows[i];
        } else {
          const int64_t next = int64_t{late_keys[i - half]} + 1;
          rows[i - half + (next > num_segments ? half : early_splits[next])] = late_rows[i - half];
        }
      },
      2);
  exec.for_each("merge_splits", num_segments + 1,
                [=] NF_HD(int64_t id) { early_splits[id] += late_splits[id]; });
  return {early.splits, merged, num_segments, num_rows};
}

template <class Exec>
SegmentSlots arrange(const Context& ctx, const TensorView& tensor, int64_t num_segments,
                     bool is_sorted) {
  constexpr int64_t kMostInOneSort = 1 << 20;  // Below it, launches cost more than memory does.
  Exec exec(ctx);
  const IndexArray ids = IndexArray::of(tensor);
  const int64_t num_rows = tensor.size();
  if (is_sorted)
    return {count_below(exec, ids, num_rows, num_segments), {}, num_segments, num_rows};
  if (num_rows > kMostInOneSort && num_segments < num_rows / 2)
    return sort_in_halves(exec, ids, num_rows, num_segments);
  const SortedRows sorted = sort_rows(exec, ids, {0, num_rows}, num_segments);
  return {sorted.splits, sorted.rows, num_segments, num_rows};
}

template <class Exec>
void count(const Context& ctx, const SegmentSlots& slots, const TensorView& out) {
  const int64_t* splits = slots.splits.get();
  const int64_t num_rows = slots.num_rows;
  auto* counts = out.data<int64_t>();
  Exec(ctx).for_each("count_segments", out.size(), [=] NF_HD(int64_t id) {
    counts[id] = split_range(splits, id, num_rows).size();
  });
}

template <class Exec>
void rank(const Context& ctx, const SegmentSlots& slots, const TensorView& out) {
  const int64_t* splits = slots.splits.get();
  const int32_t* rows = slots.rows.get();
  const int64_t num_segments = slots.num_segments;
  auto* ranks = out.data<int64_t>();
  Exec(ctx).for_each(
      "rank_rows", out.size(),
      [=] NF_HD(int64_t slot) {
        const int64_t id = split_of(splits, num_segments, slot);
        ranks[rows != nullptr ? rows[slot] : slot] =
            id < num_segments && slot >= splits[id] ? slot - splits[id] : -1;
      },
      20);
}

}  // namespace nearfield::segment
