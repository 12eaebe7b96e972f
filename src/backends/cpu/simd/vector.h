#pragma once

// The vector types that all instruction sets share.

#include <cstdint>
#include <type_traits>

#define NF_PRAGMA(text) _Pragma(#text)

// What stands between these two may use the given processor features. Compiler flags would also
// reach the inline functions of other headers, whose copies the linker then gives to baseline code.
#ifdef __clang__
#define NF_PUSH_TARGET(features) \
  NF_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define NF_POP_TARGET NF_PRAGMA(clang attribute pop)
#else
#define NF_PUSH_TARGET(features) NF_PRAGMA(GCC push_options) NF_PRAGMA(GCC target(features))
#define NF_POP_TARGET NF_PRAGMA(GCC pop_options)
#endif

/// For loops over an array of vectors, which only stays in registers if they are unrolled early.
#define NF_UNROLL NF_PRAGMA(GCC unroll 32)

namespace nearfield::cpu {

template <class T, int kCount>
struct VectorType {
  using Type __attribute__((vector_size(sizeof(T) * kCount))) = T;
};

template <class T, int kCount>
using VectorOf = typename VectorType<T, kCount>::Type;  // NOLINT(*-typename): clang before 16

/// The integer that fills a lane of T.
template <class T>
using LaneInt = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// One bit for each lane, the first in the lowest.
using LaneMask = uint32_t;

inline constexpr int64_t kCacheLine = 64;

}  // namespace nearfield::cpu
