#pragma once

// The rows of a list, cut into segments of bounded length. The filter's gradient is a sum over
// segments, so a long row neither holds up a device nor piles up rounding errors.

#include <cstdint>

#include "algorithms/index_array.h"

namespace nearfield {

struct ListSegment {
  int32_t row;
  Range pairs;  ///< May be empty.
};

/// Row r starts at segment r + splits[r] / kPairs, so their number is known without a wait.
struct ListSegments {
  static constexpr int64_t kPairs = 512;

  const int64_t* splits;
  int64_t num_rows;
  int64_t num_pairs;

  [[nodiscard]] NF_INLINE int64_t count() const { return num_rows + (num_pairs / kPairs); }

  [[nodiscard]] NF_INLINE ListSegment at(int64_t segment) const {
    const auto first_of = [&](int64_t row) {
      return row + (clamped<int64_t>(splits[row], 0, num_pairs) / kPairs);
    };
    const int64_t row =
        first_where<int64_t>(1, num_rows, [&](int64_t r) { return first_of(r) > segment; }) - 1;
    const Range all = split_range(splits, row, num_pairs);
    const int64_t begin =
        clamped(all.begin + ((segment - first_of(row)) * kPairs), all.begin, all.end);
    return {.row = static_cast<int32_t>(row), .pairs = {begin, smaller(begin + kPairs, all.end)}};
  }
};

}  // namespace nearfield
