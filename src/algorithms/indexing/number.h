#pragma once

// NumPy's casts and mixed-type sums. The dtypes are chosen at run time, which makes one kernel do
// for all 225 pairs. `Real` is float unless a dtype needs double, which not every device has.

#include <cstddef>
#include <cstdint>

#include "algorithms/half.h"
#include "algorithms/portable.h"
#include "algorithms/strided_layout.h"
#include "nearfield/context.h"

namespace nearfield {

inline bool needs_double(DType dtype) { return dtype == float64 || dtype == complex128; }

NF_INLINE bool is_inexact(DType dtype) {
  using enum DType::Kind;
  return dtype.kind == floating || dtype.kind == bfloat || dtype.kind == complex;
}

template <class T>
NF_INLINE T load_as(const std::byte* from) {
  return *reinterpret_cast<const T*>(from);
}

template <class T>
NF_INLINE void store_as(std::byte* to, T value) {
  *reinterpret_cast<T*>(to) = value;
}

/// An unsigned 64-bit integer keeps its bits.
NF_INLINE int64_t load_integer(const std::byte* from, int64_t itemsize, bool is_signed) {
  if (itemsize == 8) return load_as<int64_t>(from);
  if (itemsize == 4) return is_signed ? int64_t{load_as<int32_t>(from)} : load_as<uint32_t>(from);
  if (itemsize == 2) return is_signed ? int64_t{load_as<int16_t>(from)} : load_as<uint16_t>(from);
  return is_signed ? int64_t{load_as<int8_t>(from)} : load_as<uint8_t>(from);
}

/// The value of an element, in `whole` or in `real` and `imag` as its dtype says.
template <class Real>
struct Number {
  int64_t whole = 0;
  Real real = 0;
  Real imag = 0;

  NF_INLINE static Number load(const std::byte* from, DType dtype) {
    using enum DType::Kind;
    if (dtype.kind == boolean) return {.whole = load_as<uint8_t>(from) != 0 ? 1 : 0};
    if (!is_inexact(dtype)) {
      return {.whole = load_integer(from, dtype.itemsize, dtype.kind == signed_int)};
    }
    if (dtype.kind == bfloat) return {.real = static_cast<float>(load_as<BFloat16>(from))};
    if (dtype.itemsize == 2) return {.real = static_cast<float>(load_as<Float16>(from))};
    const int64_t part = part_bytes(dtype);
    return {.real = load_part(from, part),
            .imag = dtype.kind == complex ? load_part(from + part, part) : 0};
  }

  /// The value has to be one of `dtype`.
  NF_INLINE void store(std::byte* to, DType dtype) const {
    using enum DType::Kind;
    if (!is_inexact(dtype)) {
      if (dtype.itemsize == 8) store_as(to, whole);
      if (dtype.itemsize == 4) store_as(to, static_cast<uint32_t>(whole));
      if (dtype.itemsize == 2) store_as(to, static_cast<uint16_t>(whole));
      if (dtype.itemsize == 1) store_as(to, static_cast<uint8_t>(whole));
    } else if (dtype.kind == bfloat) {
      store_as(to, BFloat16(static_cast<float>(real)));
    } else if (dtype.itemsize == 2) {
      store_as(to, Float16(static_cast<float>(real)));
    } else {
      const int64_t part = part_bytes(dtype);
      store_part(to, part, real);
      if (dtype.kind == complex) store_part(to + part, part, imag);
    }
  }

  /// Rounds once. `from` only has to be of the right kind.
  [[nodiscard]] NF_INLINE Number cast(DType from, DType to) const {
    using enum DType::Kind;
    if (to.kind == boolean) return {.whole = whole != 0 || real != 0 || imag != 0 ? 1 : 0};
    if (!is_inexact(to)) return {.whole = wrapped(is_inexact(from) ? truncated() : whole, to)};
    if (is_inexact(from)) {
      return {.real = rounded(real, to), .imag = to.kind == complex ? rounded(imag, to) : 0};
    }
    const bool is_signed = from.kind == signed_int;
    if (part_bytes(to) == 8) return {.real = whole_as<Real>(is_signed)};
    return {.real = rounded(whole_as<float>(is_signed), to)};
  }

  NF_INLINE friend Number operator+(Number a, Number b) {
    return {.whole = static_cast<int64_t>(static_cast<uint64_t>(a.whole) + b.whole),
            .real = add_in_order(a.real, b.real),
            .imag = add_in_order(a.imag, b.imag)};
  }

 private:
  NF_INLINE static int64_t part_bytes(DType dtype) {
    return dtype.kind == DType::Kind::complex ? dtype.itemsize / 2 : dtype.itemsize;
  }

  NF_INLINE static Real load_part(const std::byte* from, int64_t bytes) {
    return bytes == 4 ? load_as<float>(from) : load_as<Real>(from);
  }

  NF_INLINE static void store_part(std::byte* to, int64_t bytes, Real part) {
    if (bytes == 4) store_as(to, static_cast<float>(part));
    if (bytes != 4) store_as(to, part);
  }

  template <class T>
  [[nodiscard]] NF_INLINE T whole_as(bool is_signed) const {
    return is_signed ? static_cast<T>(whole) : static_cast<T>(static_cast<uint64_t>(whole));
  }

  /// C leaves NaN and values beyond 64 bits open, and devices differ. Here they are all -2^63.
  [[nodiscard]] NF_INLINE int64_t truncated() const {
    if (real >= 0 && real < 0x1p64F) return static_cast<int64_t>(static_cast<uint64_t>(real));
    return real < 0 && real > -0x1p63F ? static_cast<int64_t>(real) : INT64_MIN;
  }

  NF_INLINE static int64_t wrapped(int64_t value, DType to) {
    const int64_t unused = 64 - (8 * to.itemsize);
    const uint64_t high = static_cast<uint64_t>(value) << unused;
    return to.kind == DType::Kind::signed_int ? static_cast<int64_t>(high) >> unused
                                              : static_cast<int64_t>(high >> unused);
  }

  NF_INLINE static Real rounded(Real value, DType to) {
    if (part_bytes(to) == 8) return value;
    auto single = static_cast<float>(value);
    if (part_bytes(to) == 4) return single;
    // Rounding to odd on the way keeps the second rounding from meeting a tie that is none.
    if (is_finite(single) && single != value) {
      const uint32_t toward_zero = absolute(single) > absolute(value) ? 1 : 0;
      single = bits_as<float>((bits_as<uint32_t>(single) - toward_zero) | 1U);
    }
    return to.kind == DType::Kind::bfloat ? static_cast<float>(BFloat16(single))
                                          : static_cast<float>(Float16(single));
  }
};

template <class Real, class Exec>
void cast_elements(Exec& exec, const TensorView& source, const TensorView& target) {
  const StridedLayout layout = StridedLayout::of(source, 1);
  const DType from = source.dtype();
  const DType to = target.dtype();
  const std::byte* in = source.data<std::byte>();
  auto* out = target.data<std::byte>();
  exec.for_each(
      "cast", source.size(),
      [=] NF_HD(int64_t i) {
        const auto number = Number<Real>::load(in + (layout.offset(i) * from.itemsize), from);
        number.cast(from, to).store(out + (i * to.itemsize), to);
      },
      4);
}

template <class Exec>
void cast(const Context& ctx, const TensorView& source, const TensorView& target) {
  Exec exec(ctx);
  if (needs_double(source.dtype()) || needs_double(target.dtype())) {
    cast_elements<double>(exec, source, target);
  } else {
    cast_elements<float>(exec, source, target);
  }
}

}  // namespace nearfield
