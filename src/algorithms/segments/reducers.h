#pragma once

// What each reduction does to one channel. A reducer has a `State`, which is an array, and:
//   empty()                  the state of no rows
//   of(row, values...)       that of one row
//   merge(state, later)      that of both
//   result(state, count)

#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "algorithms/segments/strips.h"
#include "algorithms/sums.h"

namespace nearfield::segment {

template <class Real>
struct Total {
  using State = std::array<Real, 1>;

  bool is_mean;

  [[nodiscard]] NF_INLINE static State empty() { return {0}; }
  [[nodiscard]] NF_INLINE static State of(int32_t /*row*/, Real value) { return {value}; }
  [[nodiscard]] NF_INLINE static State merge(State state, State later) {
    return {add_in_order(state[0], later[0])};
  }
  [[nodiscard]] NF_INLINE Real result(State state, int64_t count) const {
    return is_mean ? state[0] / static_cast<Real>(larger<int64_t>(count, 1)) : state[0];
  }
};

/// In 128 bits, for the sake of the mean.
template <>
struct Total<int64_t> {
  using State = std::array<int64_t, 2>;

  bool is_mean;

  [[nodiscard]] NF_INLINE static State empty() { return {0, 0}; }
  [[nodiscard]] NF_INLINE static State of(int32_t /*row*/, int64_t value) {
    return {value, value >> 63};
  }
  [[nodiscard]] NF_INLINE static State merge(State state, State later) {
    WideSum sum = as_sum(state);
    sum.add(as_sum(later));
    return {static_cast<int64_t>(sum.low), sum.high};
  }
  [[nodiscard]] NF_INLINE int64_t result(State state, int64_t count) const {
    return is_mean ? as_sum(state).mean(larger<int64_t>(count, 1)) : state[0];
  }

 private:
  NF_INLINE static WideSum as_sum(State state) {
    return {static_cast<uint64_t>(state[0]), state[1]};
  }
};

template <class Number>
struct Product {
  using State = std::array<Number, 1>;

  [[nodiscard]] NF_INLINE static State empty() { return {1}; }
  [[nodiscard]] NF_INLINE static State of(int32_t /*row*/, Number value) { return {value}; }
  [[nodiscard]] NF_INLINE static State merge(State state, State later) {
#ifdef __SYCL_DEVICE_ONLY__
    // For the reason of `add_in_order`.
    if constexpr (!std::is_integral_v<Number>) return {sycl::fma(state[0], later[0], -Number{0})};
#endif
    using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
    return {static_cast<Number>(static_cast<Wrapping>(state[0]) * static_cast<Wrapping>(later[0]))};
  }
  [[nodiscard]] NF_INLINE static Number result(State state, int64_t /*count*/) { return state[0]; }
};

/// The state is the best value and, with two parts, the bits of its row or of -1. A minimum is the
/// maximum of values whose bits were flipped so as to reverse their order. A GPU has time for only
/// about six instructions a value, so the row is left out where it is not needed.
template <class Number, int kParts>
struct Extreme {
  using State = std::array<Number, kParts>;
  using Bits = std::conditional_t<sizeof(Number) == 4, int32_t, int64_t>;

  Bits flip;
  Bits skips_nan;  ///< All bits or none.
  Number start;    ///< Any value beats it. It is NaN if that stands for no value.

  static Extreme of_kind(bool is_minimum, bool skips_nan) {
    using Limits = std::numeric_limits<Number>;
    if constexpr (std::is_integral_v<Number>) return {is_minimum ? -1 : 0, 0, Limits::min()};
    return {is_minimum ? std::numeric_limits<Bits>::min() : 0, mask(skips_nan),
            skips_nan ? Limits::quiet_NaN() : -Limits::infinity()};
  }

  [[nodiscard]] NF_INLINE State empty() const { return with_row(start, -1); }

  [[nodiscard]] NF_INLINE State of(int32_t row, Number value) const {
    return with_row(bits_as<Number>(bits_as<Bits>(value) ^ flip), row);
  }

  // Without branches, so that the host's loops become vectors.
  [[nodiscard]] NF_INLINE State merge(State state, State later) const {
    Bits takes = ~mask(later[0] <= state[0]);
    if constexpr (kParts == 2) takes |= mask(position(state) < 0);
    takes &= mask(is_number(pick(skips_nan, later[0], state[0])));
    for (int part = 0; part < kParts; ++part) state[part] = pick(takes, later[part], state[part]);
    return state;
  }

  [[nodiscard]] NF_INLINE Number result(State state, int64_t count) const {
    const Bits has_value = mask(count > 0) & (mask(is_number(state[0])) | ~skips_nan);
    return bits_as<Number>((bits_as<Bits>(state[0]) ^ flip) & has_value);
  }

  [[nodiscard]] NF_INLINE static Bits position(State state) { return bits_as<Bits>(state[1]); }

 private:
  NF_INLINE static State with_row(Number value, [[maybe_unused]] Bits row) {
    State state{value};
    if constexpr (kParts == 2) state[1] = bits_as<Number>(row);
    return state;
  }

  NF_INLINE static Bits mask(bool holds) { return holds ? -1 : 0; }

  NF_INLINE static Number pick(Bits first, Number a, Number b) {
    return bits_as<Number>(first != 0 ? bits_as<Bits>(a) : bits_as<Bits>(b));
  }

  // NOLINTNEXTLINE(misc-redundant-expression)
  NF_INLINE static bool is_number(Number value) { return value == value; }
};

/// The state is the largest value m, and sums over the rows of e^(value - m): alone and, with
/// three parts, times a second value.
template <class Real, int kParts = 2>
struct Exponentials {
  using State = std::array<Real, kParts>;

  /// Leaves the last sum without the exponentials, as the gradient of a log-softmax needs it.
  bool sums_plainly = false;

  /// Finite, so that a value of minus infinity adds nothing.
  [[nodiscard]] NF_INLINE static State empty() { return {-kLargest<Real>}; }

  template <class... Weight>
  [[nodiscard]] NF_INLINE static State of(int32_t /*row*/, Real value, Weight... weight) {
    return {value, 1, weight...};
  }

  [[nodiscard]] NF_INLINE State merge(State state, State later) const {
    const bool rises = later[0] > state[0];
    const Real gap = -absolute(later[0] - state[0]);
    const Real factor = decay(later[0] == state[0] ? 0 : gap);  // Two infinities have no gap.
    const Real of_state = rises ? factor : 1;
    const Real of_later = rises ? 1 : factor;
    State both{rises ? later[0] : state[0], (state[1] * of_state) + (later[1] * of_later)};
    if constexpr (kParts == 3) {
      both[2] =
          (state[2] * (sums_plainly ? 1 : of_state)) + (later[2] * (sums_plainly ? 1 : of_later));
    }
    return both;
  }

  [[nodiscard]] NF_INLINE static Real result(State state, int64_t /*count*/) {
    return state[0] + std::log(state[1]);
  }
};

}  // namespace nearfield::segment
