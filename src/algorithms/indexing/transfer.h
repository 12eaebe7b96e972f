#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/rows.h"
#include "algorithms/portable.h"
#include "algorithms/strided_layout.h"
#include "core/indexing_args.h"

namespace nearfield {

/// The widest unit that one instruction moves on every device.
struct alignas(16) Bytes16 {
  uint64_t low, high;
};

/// Calls `work` with a zero of the type that has `bytes` bytes: a power of two up to 16.
template <class Work>
void with_unit(int64_t bytes, Work work) {
  if (bytes == 16) {
    work(Bytes16{});
  } else if (bytes == 8) {
    work(uint64_t{});
  } else if (bytes == 4) {
    work(uint32_t{});
  } else if (bytes == 2) {
    work(uint16_t{});
  } else {
    work(uint8_t{});
  }
}

/// Pairs the bytes that a Selection picks with those of `other`, which has the result's shape: the
/// output of a get, or the values of a set. The selection is not empty.
struct Transfer {
  PickedRows rows;
  std::byte* base;
  std::byte* other;
  StridedLayout row_layout;    ///< In bytes.
  StridedLayout other_layout;  ///< In bytes.
  int64_t row_bytes;
  int64_t unit_bytes;  ///< The most that is contiguous and aligned everywhere, on both sides.

  Transfer(const Selection& selection, const TensorView& other_tensor)
      : rows(selection),
        base(selection.base.data<std::byte>()),
        other(other_tensor.data<std::byte>()),
        row_layout(StridedLayout::of(selection.base, selection.base.dtype().itemsize,
                                     selection.index_end)),
        other_layout(StridedLayout::of(other_tensor, other_tensor.dtype().itemsize)),
        row_bytes(selection.base.nbytes() / rows.count),
        unit_bytes(widest_unit()) {}

  /// Whether each row is one run of bytes, and `other` is row-major. Tuned kernels need that.
  [[nodiscard]] bool is_dense() const { return row_layout.is_dense() && other_layout.is_dense(); }

  [[nodiscard]] NF_INLINE std::byte* picked(int64_t row_offset, int64_t byte) const {
    return base + row_offset + row_layout.offset(byte);
  }

  /// `byte` counts through the whole result.
  [[nodiscard]] NF_INLINE std::byte* paired(int64_t byte) const {
    return other + other_layout.offset(byte);
  }

 private:
  [[nodiscard]] int64_t widest_unit() const {
    uint64_t steps = sizeof(Bytes16) | reinterpret_cast<uintptr_t>(base);
    steps |= reinterpret_cast<uintptr_t>(other);
    for (const StridedLayout* layout : {&row_layout, &other_layout}) {
      steps |= layout->strides[0] == 1 ? layout->lengths[0].value() : 1;
      for (int axis = 1; axis < layout->num_axes; ++axis) steps |= layout->strides[axis];
    }
    for (const int64_t stride : rows.byte_strides) steps |= stride;
    for (const Column& column : rows.columns) steps |= column.byte_stride;
    return int64_t{1} << std::countr_zero(steps);
  }
};

}  // namespace nearfield
