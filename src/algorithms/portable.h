#pragma once

// What code needs in order to compile for every back end.
//
// An algorithm is a template over an executor, `Exec`, which is made from a Context and offers:
//   context()                            the Context
//   for_each(name, count, body, cost)    body(i) for i < count, in any order; `cost` is roughly
//                                        the nanoseconds that one call takes on a CPU
//   scratch<T>(count)                    uninitialised device memory, see scratch.h
//   zero(data, bytes)
//   prefix_sums(counts, sums, count)     the count + 1 exclusive sums of int64; may be in place
//   sort_by_key(keys, values, count, bits)   stable, on the low bits of uint32 or uint64 keys
//   sort_segments(size, keys, ...)       the same for uint64 keys within each `size` of them. The
//                                        bits above `bits` hold the number of that segment
//   sort_runs(longest, keys, ...)        for uint64 keys that are out of order only within runs of
//                                        up to `*longest`, on the device. Values rise among equal
//                                        keys. A run may be left in a few sorted pieces
//   read(pointer)                        one value from the device; waits
//   Exec::atomic_min, Exec::atomic_max   on int64, in kernels. Unless the values and the
//                                        first one lie in [0, 2^32), use `find_extremes`
//   Exec::kSerialItems                   how many cheap items one body should take on, where it
//                                        can share work between them
//   Exec::kIsCpu                         whether a launch and a `read` cost next to nothing
// Its calls take effect in order. Kernels capture plain values and device pointers only.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/interruption.h"
#include "nearfield/dtype.h"

#ifdef __SYCL_DEVICE_ONLY__
#include <sycl/sycl.hpp>
#endif

#ifdef __CUDACC__
#define NF_HD __host__ __device__
#else
#define NF_HD
#endif

/// For the maths that tuned kernels share: inlining lets it take on their instruction set.
#define NF_INLINE NF_HD inline __attribute__((always_inline))

/// For long code off the hot path, whose copies would take minutes to compile.
#define NF_OUTLINE NF_HD __attribute__((noinline))

// A GPU keeps an array in registers only if the loops over it are unrolled.
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__)
#define NF_UNROLL_ON_DEVICES _Pragma("unroll")
#define NF_KEEP_LOOP _Pragma("unroll 1")
#else
#define NF_UNROLL_ON_DEVICES
#define NF_KEEP_LOOP
#endif

namespace nearfield {

/// For a kernel that may run long. On a CPU it may throw; on a device a kernel runs to its end.
NF_INLINE void allow_interruption() {
#if !defined(__CUDA_ARCH__) && !defined(__SYCL_DEVICE_ONLY__)
  InterruptionScope::poll();
#endif
}

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

template <class T>
inline constexpr T kLargest = std::numeric_limits<T>::max();

template <class T>
inline constexpr DType kFloatDType = sizeof(T) == 4 ? float32 : float64;

template <class T>
NF_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
NF_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

/// DPC++'s `std::fabs` for NVIDIA's GPUs leaves -0 as it is, and its bits would sort last.
NF_INLINE float absolute(float value) { return __builtin_fabsf(value); }
NF_INLINE double absolute(double value) { return __builtin_fabs(value); }

/// NaN gives `low`.
template <class T>
NF_INLINE T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

template <class T>
NF_INLINE bool is_finite(T value) {
  return absolute(value) <= kLargest<T>;
}

/// `sum + term`, for a loop whose result must be the same on every device. Intel's OpenCL compiler
/// for CPUs spreads a loop of plain additions over vector lanes, whatever the flags.
template <class T>
NF_INLINE T add_in_order(T sum, T term) {
#ifdef __SYCL_DEVICE_ONLY__
  if constexpr (std::is_floating_point_v<T>) return sycl::fma(term, T{1}, sum);
#endif
  return sum + term;
}

/// For a value that fits. On a CPU, `std::floor` may be a call.
template <class T>
NF_INLINE int32_t round_down(T value) {
  const auto whole = static_cast<int32_t>(value);
  return static_cast<T>(whole) > value ? whole - 1 : whole;
}

NF_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class To, class From>
NF_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, from);
}

/// The bits of a float or double. For those without a sign they sort like the values.
NF_INLINE uint64_t bits_of(float value) { return bits_as<uint32_t>(value); }
NF_INLINE uint64_t bits_of(double value) { return bits_as<uint64_t>(value); }

template <class T>
NF_INLINE T from_bits(uint64_t bits) {
  if constexpr (sizeof(T) == 4) {
    return bits_as<T>(static_cast<uint32_t>(bits));
  } else {
    return bits_as<T>(bits);
  }
}

/// The first position in [begin, end) at which `reached` holds, given that it then keeps holding.
template <class Index, class Predicate>
NF_INLINE Index first_where(Index begin, Index end, Predicate reached) {
  while (begin < end) {
    const Index middle = begin + ((end - begin) / 2);
    if (reached(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

}  // namespace nearfield
