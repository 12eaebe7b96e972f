#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "nearfield/export.h"

namespace nearfield {

/// The type of a tensor's elements: how their bytes are read, and how many there are.
struct DType {
  enum class Kind : uint8_t {
    boolean,
    signed_int,
    unsigned_int,
    floating,
    bfloat,
    complex,
    record
  };

  Kind kind = Kind::floating;
  int64_t itemsize = 4;

  friend constexpr bool operator==(DType, DType) = default;
};

inline constexpr DType boolean{DType::Kind::boolean, 1};
inline constexpr DType int8{DType::Kind::signed_int, 1};
inline constexpr DType int16{DType::Kind::signed_int, 2};
inline constexpr DType int32{DType::Kind::signed_int, 4};
inline constexpr DType int64{DType::Kind::signed_int, 8};
inline constexpr DType uint8{DType::Kind::unsigned_int, 1};
inline constexpr DType uint16{DType::Kind::unsigned_int, 2};
inline constexpr DType uint32{DType::Kind::unsigned_int, 4};
inline constexpr DType uint64{DType::Kind::unsigned_int, 8};
inline constexpr DType float16{DType::Kind::floating, 2};
inline constexpr DType float32{DType::Kind::floating, 4};
inline constexpr DType float64{DType::Kind::floating, 8};
inline constexpr DType bfloat16{DType::Kind::bfloat, 2};
inline constexpr DType complex64{DType::Kind::complex, 8};
inline constexpr DType complex128{DType::Kind::complex, 16};

/// Opaque elements of any size and alignment, which can be copied and indexed.
constexpr DType record(int64_t itemsize) { return {DType::Kind::record, itemsize}; }

/// That of bool, an integer, float, double or a std::complex of those two. Any other is a record.
template <class T>
constexpr DType dtype_of() {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_integral_v<T>) {
    return {std::is_signed_v<T> ? DType::Kind::signed_int : DType::Kind::unsigned_int, kSize};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {DType::Kind::floating, kSize};
  } else if constexpr (requires(const T& number) { number.imag(); }) {
    return {DType::Kind::complex, kSize};
  } else {
    return record(kSize);
  }
}

/// NumPy's name of the type, such as "float32", or "void96" for records of 12 bytes.
NF_API std::string to_string(DType dtype);

/// The inverse of `to_string`. Throws TypeError for an unknown name.
NF_API DType parse_dtype(std::string_view name);

}  // namespace nearfield
