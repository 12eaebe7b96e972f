#pragma once

// Where the rows of a Selection lie, in a form that kernels can capture.

#include <array>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/number.h"
#include "algorithms/portable.h"
#include "algorithms/strided_layout.h"
#include "core/indexing_args.h"

namespace nearfield {

/// In place of the offset of a row with an entry that is out of range.
inline constexpr int64_t kNoRow = INT64_MIN;

/// An IndexColumn. Since its entries are row-major, a bit for each axis says how they broadcast.
struct Column {
  const std::byte* entries = nullptr;
  int64_t length = 0;
  int64_t byte_stride = 0;
  uint32_t varying_axes = 0;
  uint8_t itemsize = 0;
  bool is_signed = false;

  static Column of(const IndexColumn& column, int64_t element_bytes) {
    const DType dtype = column.entries.dtype();
    return {.entries = column.entries.data<std::byte>(),
            .length = column.length,
            .byte_stride = column.stride * element_bytes,
            .itemsize = static_cast<uint8_t>(dtype.itemsize),
            .is_signed = dtype.kind == DType::Kind::signed_int};
  }

  /// Counts negative entries from the end.
  [[nodiscard]] NF_INLINE uint64_t wrap(int64_t entry) const {
    return entry < 0 ? entry + length : entry;
  }

  [[nodiscard]] NF_INLINE uint64_t pick(int64_t at) const {
    return wrap(load_integer(entries + (at * itemsize), itemsize, is_signed));
  }

  [[nodiscard]] NF_INLINE bool holds(uint64_t picked) const {
    return picked < bits_as<uint64_t>(length);
  }
};

struct RowTarget {
  int64_t byte_offset;  ///< From the selection's base, or kNoRow.
  uint64_t key;         ///< Below `num_keys`, and equal for positions that pick the same.
};

/// Rows are numbered in the result's order: `outer * positions + position`.
struct PickedRows {
  int64_t count = 1;
  Divisor positions;
  uint64_t num_keys = 1;
  int num_columns = 0;
  int num_index_axes = 0;
  int num_axes = 0;  ///< Innermost first: the index's, then the outer ones.
  std::array<Divisor, kMaxIndexedDims> lengths{};
  std::array<int64_t, kMaxIndexedDims> byte_strides{};
  std::array<Column, kMaxIndexedDims> columns{};

  /// The selection is not empty.
  explicit PickedRows(const Selection& selection) {
    const TensorView& base = selection.base;
    for (const IndexColumn& column : selection.columns) {
      columns[num_columns++] = Column::of(column, base.dtype().itemsize);
      num_keys *= column.length;
    }
    add_index_axes(selection);
    positions = Divisor(count);
    num_index_axes = num_axes;
    for (int axis = selection.index_begin - 1; axis >= 0; --axis) {
      if (base.shape(axis) == 1) continue;
      byte_strides[num_axes] = base.strides()[axis] * base.dtype().itemsize;
      lengths[num_axes++] = Divisor(base.shape(axis));
      count *= base.shape(axis);
    }
  }

  [[nodiscard]] NF_INLINE int64_t outer_offset(int64_t outer) const {
    int64_t offset = 0;
    for (int axis = num_index_axes; axis < num_axes; ++axis) {
      offset += lengths[axis].split(outer) * byte_strides[axis];
    }
    return offset;
  }

  /// Which of the column's entries belongs to the position.
  [[nodiscard]] NF_INLINE int64_t entry_of(const Column& column, int64_t position) const {
    if (column.varying_axes + 1 == 1U << num_index_axes) return position;
    int64_t at = 0;
    int64_t step = 1;
    for (int axis = 0; (column.varying_axes >> axis) != 0; ++axis) {
      const int64_t coordinate = lengths[axis].split(position);
      if (((column.varying_axes >> axis) & 1U) == 0) continue;
      at += coordinate * step;
      step *= lengths[axis].value();
    }
    return at;
  }

  [[nodiscard]] NF_INLINE RowTarget locate(int64_t row) const {
    int64_t position = row;
    uint64_t offset = 0;
    if (num_axes > num_index_axes) {
      position = positions.split(row);
      offset = outer_offset(row);
    }
    uint64_t key = 0;
    bool valid = true;
    for (int number = 0; number < num_columns; ++number) {
      const Column& column = columns[number];
      const uint64_t picked = column.pick(entry_of(column, position));
      valid &= column.holds(picked);
      offset += picked * column.byte_stride;
      key = (key * column.length) + picked;
    }
    return {.byte_offset = valid ? static_cast<int64_t>(offset) : kNoRow, .key = key};
  }

 private:
  /// Merges neighbours along which the same columns vary.
  void add_index_axes(const Selection& selection) {
    uint32_t previous = 0;
    for (int from_end = 1; from_end <= selection.index_end - selection.index_begin; ++from_end) {
      const int64_t length = selection.base.shape(selection.index_end - from_end);
      if (length == 1) continue;
      uint32_t varying = 0;
      for (int number = 0; number < num_columns; ++number) {
        const TensorView& entries = selection.columns[number].entries;
        if (from_end <= entries.ndim() && entries.shape(-from_end) != 1) varying |= 1U << number;
      }
      if (num_axes == 0 || varying != previous) ++num_axes;
      lengths[num_axes - 1] = Divisor(lengths[num_axes - 1].value() * length);
      for (int number = 0; number < num_columns; ++number) {
        columns[number].varying_axes |= ((varying >> number) & 1U) << (num_axes - 1);
      }
      previous = varying;
      count *= length;
    }
  }
};

}  // namespace nearfield
