#pragma once

// Running sums that stay right however many terms they take.

#include <cstdint>

#include "algorithms/portable.h"

namespace nearfield {

/// Keeps what each addition rounds away, by Knuth's two-sum, so the total is off by little more
/// than its own rounding.
template <class T>
struct CompensatedSum {
  T sum = 0;
  T error = 0;

  NF_INLINE void add(T term) {
    const T next = add_in_order(sum, term);
    const T taken = next - sum;
    error = add_in_order(error, (sum - (next - taken)) + (term - taken));
    sum = next;
  }

  NF_INLINE void add(const CompensatedSum& later) {
    add(later.value());
    settle();
  }

  /// Moves the error into the sum. Otherwise it would drift itself, once the sum is large.
  NF_INLINE void settle() {
    const T rest = error;
    error = 0;
    if (is_finite(rest)) add(rest);
  }

  /// The error of an infinite sum is NaN.
  [[nodiscard]] NF_INLINE T value() const { return is_finite(error) ? sum + error : sum; }
};

/// 128 bits in two's complement. SYCL has no such type.
struct WideSum {
  uint64_t low = 0;
  int64_t high = 0;

  NF_INLINE void add(int64_t term) { add({static_cast<uint64_t>(term), term >> 63}); }

  NF_INLINE void add(const WideSum& later) {
    low += later.low;
    high += later.high + (low < later.low ? 1 : 0);
  }

  template <class T>
  [[nodiscard]] NF_INLINE bool fits() const {
    const auto narrow = static_cast<int64_t>(low);
    return high == narrow >> 63 && narrow == static_cast<T>(narrow);
  }

  /// Of the `count` terms that were added, which are fewer than 2^32. It rounds towards zero.
  [[nodiscard]] NF_INLINE int64_t mean(uint64_t count) const {
    const bool negative = high < 0;
    const uint64_t bottom = negative ? 0 - low : low;
    const auto top = static_cast<uint64_t>(negative ? ~high + (low == 0 ? 1 : 0) : high);
    const uint64_t upper = (top << 32) | (bottom >> 32);
    const uint64_t lower = ((upper % count) << 32) | (bottom & 0xffffffffU);
    const uint64_t size = ((upper / count) << 32) + (lower / count);
    return static_cast<int64_t>(negative ? 0 - size : size);
  }
};

}  // namespace nearfield
