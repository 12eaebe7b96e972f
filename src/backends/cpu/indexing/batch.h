#pragma once

// Rows a batch at a time: all addresses first, so that many cache misses can be under way at once.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/rows.h"
#include "backends/cpu/simd/vector.h"

namespace nearfield::cpu {

// g++ may drop the call of a function that only prefetches, unless it is inlined.
NF_INLINE void fetch_lines(uintptr_t address, int64_t bytes) {
  for (uintptr_t line = address / kCacheLine * kCacheLine; line < address + bytes;
       line += kCacheLine) {
    __builtin_prefetch(bits_as<const void*>(line));
  }
}

class RowBatch {
 public:
  static constexpr int kCapacity = 1024;

  /// Takes rows [first, first + count). Returns whether they were all in range; the others get
  /// kNoRow as their offset.
  bool locate(const PickedRows& rows, int64_t first, int count) {
    size_ = count;
    for (int i = 0; i < count; ++i) numbers_[i] = first + i;
    constexpr int64_t kShortestRun = 8;
    if (rows.num_index_axes > 0 && rows.lengths[0].value() >= kShortestRun &&
        locate_runs(rows, first)) {
      return true;
    }
    for (int i = 0; i < count; ++i) offsets_[i] = rows.locate(first + i).byte_offset;
    return std::count(offsets_.begin(), offsets_.begin() + count, kNoRow) == 0;
  }

  /// Keeps the rows that are in range and whose targets fall to this share. Pages are dealt out by
  /// a hash, so that the shares stay even if the targets crowd together.
  void keep_share(uint64_t share, uint64_t num_shares) {
    constexpr uint32_t kGoldenRatio = 0x9e3779b9;
    int kept = 0;
    for (int i = 0; i < size_; ++i) {
      const int64_t offset = offsets_[i];
      const uint32_t hash = static_cast<uint32_t>(offset >> 12) * kGoldenRatio;
      offsets_[kept] = offset;
      numbers_[kept] = numbers_[i];
      kept +=
          static_cast<int>((hash * num_shares) >> 32 == share) & static_cast<int>(offset != kNoRow);
    }
    size_ = kept;
  }

  /// Calls `visit(row, offset)` in order, with the first `bytes` at each offset on their way.
  /// So are those of long rows in the row-major `values`, if any, of which a share skips some.
  template <class Visit>
  void for_each(const std::byte* base, int64_t bytes, const std::byte* values, Visit visit) const {
    constexpr int64_t kLinesUnderWay = 48;
    const auto fetched = smaller<int64_t>(bytes, 8 * int64_t{kCacheLine});
    const auto ahead = smaller<int>(kLinesUnderWay / ceil_div(fetched, kCacheLine), size_);
    const auto fetch = [&](int i) __attribute__((always_inline)) {
      // By way of an integer, since kNoRow gives no address.
      const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offsets_[i];
      // Short rows come a tenth faster by way of the second-level cache, and long ones straight.
      if (fetched <= kCacheLine) {
        __builtin_prefetch(bits_as<const void*>(address), 0, 2);
        __builtin_prefetch(bits_as<const void*>(address + fetched - 1), 0, 2);
      } else {
        fetch_lines(address, fetched);
        if (values == nullptr) return;
        fetch_lines(reinterpret_cast<uintptr_t>(values + (numbers_[i] * bytes)), fetched);
      }
    };
    const int size = size_;
    for (int i = 0; i < ahead; ++i) fetch(i);
    for (int i = 0; i < size; ++i) {
      if (i + ahead < size) fetch(i + ahead);
      visit(numbers_[i], offsets_[i]);
    }
  }

 private:
  /// Along the innermost axis each column either stays put or walks through its entries.
  bool locate_runs(const PickedRows& rows, int64_t first) {
    bool valid = true;
    for (int done = 0; done < size_;) {
      int64_t outer = first + done;
      const int64_t position = rows.positions.split(outer);
      int64_t rest = position;
      const int64_t left = rows.lengths[0].value() - rows.lengths[0].split(rest);
      const int count = static_cast<int>(smaller<int64_t>(left, size_ - done));
      int64_t* run = &offsets_[done];
      std::fill_n(run, count, rows.outer_offset(outer));
      for (int number = 0; number < rows.num_columns; ++number) {
        const Column& column = rows.columns[number];
        valid &= add_column(column, rows.entry_of(column, position), run, count);
      }
      done += count;
    }
    return valid;
  }

  static bool add_column(const Column column, int64_t at, int64_t* offsets, int count) {
    const auto add = [&](auto pick) {
      uint64_t largest = 0;
      for (int i = 0; i < count; ++i) {
        const uint64_t picked = pick(at + i);
        largest = larger(largest, picked);
        offsets[i] = static_cast<int64_t>(offsets[i] + (picked * column.byte_stride));
      }
      return column.holds(largest);
    };
    if ((column.varying_axes & 1U) == 0) {
      return add([picked = column.pick(at)](int64_t) { return picked; });
    }
    if (column.itemsize == 8) {
      const auto* entries = reinterpret_cast<const int64_t*>(column.entries);
      return add([&](int64_t i) { return column.wrap(entries[i]); });
    }
    return add([&](int64_t i) { return column.pick(i); });
  }

  int size_ = 0;
  std::array<int64_t, kCapacity> offsets_;
  std::array<int64_t, kCapacity> numbers_;
};

}  // namespace nearfield::cpu
