#pragma once

#include <cstdint>
#include <optional>

#include "nearfield/tensor.h"

namespace nearfield {

/// The bytes that a row-major array takes; nothing if a length is negative, or if the product of
/// the non-zero ones overflows.
inline std::optional<int64_t> byte_size(const Shape& shape, DType dtype) {
  int64_t bytes = dtype.itemsize;
  bool empty = false;
  for (const int64_t length : shape) {
    empty |= length == 0;
    if (length < 0 || __builtin_mul_overflow(bytes, length == 0 ? 1 : length, &bytes)) return {};
  }
  return empty ? 0 : bytes;
}

/// What the address of an element has to be a multiple of.
inline int64_t alignment_of(DType dtype) {
  if (dtype.kind == DType::Kind::record) return 1;
  return dtype.kind == DType::Kind::complex ? dtype.itemsize / 2 : dtype.itemsize;
}

}  // namespace nearfield
