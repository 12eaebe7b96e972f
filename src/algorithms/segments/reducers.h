#pragma once

// What each reduction does to one channel. A reducer has a `State`, which is an array, and:
//   empty()                  the state of no rows
//   of(row, values...)       that of one row
//   merge(state, later)      that of both
//   result(state, count)

#include <array>
#include <cstdint>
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
    using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
    return {static_cast<Number>(static_cast<Wrapping>(state[0]) * static_cast<Wrapping>(later[0]))};
  }
  [[nodiscard]] NF_INLINE static Number result(State state, int64_t /*count*/) { return state[0]; }
};

/// The state is the best value and, as bits, its row or -1. A minimum is the maximum of values
/// whose bits were flipped so as to reverse their order.
template <class Number>
struct Extreme {
  using State = std::array<Number, 2>;
  using Bits = std::conditional_t<sizeof(Number) == 4, int32_t, int64_t>;

  Bits flip;
  Bits skips_nan;  ///< All bits or none.

  static Extreme of_kind(bool is_minimum, bool skips_nan) {
    const Bits reversal = std::is_integral_v<Number> ? -1 : std::numeric_limits<Bits>::min();
    return {is_minimum ? reversal : 0, skips_nan ? -1 : 0};
  }

  [[nodiscard]] NF_INLINE static State empty() { return {0, bits_as<Number>(Bits{-1})}; }

  [[nodiscard]] NF_INLINE State of(int32_t row, Number value) const {
    const Bits place = Bits{row} | (is_number(value) ? 0 : skips_nan);
    return {bits_as<Number>(bits_as<Bits>(value) ^ flip), bits_as<Number>(place)};
  }

  // Without branches, so that the host's loops become vectors.
  [[nodiscard]] NF_INLINE static State merge(State state, State later) {
    const Bits is_better = mask(is_number(state[0])) & ~mask(later[0] <= state[0]);
    const Bits takes = mask(position(later) >= 0) & (mask(position(state) < 0) | is_better);
    const auto pick = [&](int part) {
      return bits_as<Number>(takes != 0 ? bits_as<Bits>(later[part]) : bits_as<Bits>(state[part]));
    };
    return {pick(0), pick(1)};
  }

  [[nodiscard]] NF_INLINE Number result(State state, int64_t /*count*/) const {
    return bits_as<Number>((bits_as<Bits>(state[0]) ^ flip) & mask(position(state) >= 0));
  }

  [[nodiscard]] NF_INLINE static Bits position(State state) { return bits_as<Bits>(state[1]); }

 private:
  NF_INLINE static Bits mask(bool holds) { return holds ? -1 : 0; }
  NF_INLINE static bool is_number(Number value) {
    return value == value;
  }  // NOLINT(misc-redundant-expression)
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
    const Real gap = -std::fabs(later[0] - state[0]);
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
