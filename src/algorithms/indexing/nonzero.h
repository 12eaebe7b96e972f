#pragma once

// Nonzero reads its input once, into a bit per element and a count per tile. The sums of the counts
// then say where each tile's coordinates go.

#include <array>
#include <cstddef>
#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/indexing/number.h"
#include "algorithms/indexing/transfer.h"
#include "algorithms/portable.h"
#include "algorithms/strided_layout.h"
#include "core/indexing_args.h"
#include "core/layout.h"
#include "nearfield/context.h"

namespace nearfield {

struct PlainAccess {
  NF_INLINE static Bytes16 load(const Bytes16* from) { return *from; }
};

/// The input. An element is zero if all bits but its signs are, whatever the device makes of
/// subnormal numbers, and whether or not it has float64.
struct Elements {
  const std::byte* data;
  int64_t size;
  int64_t itemsize;
  int64_t part_bytes;                        ///< Half of a complex number, or the whole element.
  uint64_t value_bits = kLargest<uint64_t>;  ///< Of 8 bytes of elements, those that are not signs.
  StridedLayout layout;                      ///< In elements.

  explicit Elements(const TensorView& x)
      : data(x.data<std::byte>()),
        size(x.size()),
        itemsize(x.dtype().itemsize),
        part_bytes(alignment_of(x.dtype())),
        layout(StridedLayout::of(x, 1)) {
    if (!is_inexact(x.dtype())) return;
    for (int64_t end = part_bytes; end <= 8; end += part_bytes) {
      value_bits ^= uint64_t{1} << ((8 * end) - 1);
    }
  }

  /// Whether `mark_16` applies.
  [[nodiscard]] bool is_packed() const {
    return layout.is_dense() && itemsize <= 8 && reinterpret_cast<uintptr_t>(data) % 16 == 0;
  }

  /// A bit for each of `count` elements, up to 64, and zeros for those past the end.
  [[nodiscard]] NF_INLINE uint64_t mark(int64_t first, int count) const {
    uint64_t marks = 0;
    for (int64_t at = first; at < smaller(first + count, size); ++at) {
      const std::byte* element = data + (layout.offset(at) * itemsize);
      uint64_t bits = load_integer(element, part_bytes, false);
      if (part_bytes < itemsize) bits |= load_integer(element + part_bytes, part_bytes, false);
      marks |= ((bits & value_bits) != 0 ? uint64_t{1} : 0) << (at - first);
    }
    return marks;
  }

  /// The marks of 8 bytes of elements.
  template <int kItemsize>
  [[nodiscard]] NF_INLINE uint32_t mark_word(uint64_t word) const {
    if constexpr (kItemsize == 1) {
      // The sum carries into the top bit of each non-zero byte, and the product collects those.
      constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
      return (((((word & kLow) + kLow) | word) & ~kLow) * 0x0002040810204081) >> 56;
    } else {
      constexpr uint64_t kElement = kLargest<uint64_t> >> (64 - (8 * kItemsize));
      uint32_t marks = 0;
      for (int at = 0; at < 8 / kItemsize; ++at) {
        marks |= ((word & value_bits & (kElement << (8 * kItemsize * at))) != 0 ? 1U : 0U) << at;
      }
      return marks;
    }
  }

  /// The marks of elements [16 * group, 16 * group + 16), which all exist, by 16-byte loads.
  template <int kItemsize, class Access = PlainAccess>
  [[nodiscard]] NF_INLINE uint32_t mark_16(int64_t group) const {
    uint32_t marks = 0;
    for (int at = 0; at < kItemsize; ++at) {
      const Bytes16 loaded =
          Access::load(reinterpret_cast<const Bytes16*>(data) + (group * kItemsize) + at);
      const uint32_t pair =
          mark_word<kItemsize>(loaded.low) | (mark_word<kItemsize>(loaded.high) << (8 / kItemsize));
      marks |= pair << (at * 16 / kItemsize);
    }
    return marks;
  }

  /// The same for any group, and with `kItemsize` 0 for elements that are not packed.
  template <int kItemsize>
  [[nodiscard]] NF_INLINE uint32_t mark_group(int64_t group) const {
    if constexpr (kItemsize > 0) {
      if (16 * (group + 1) <= size) return mark_16<kItemsize>(group);
    }
    return mark(16 * group, 16);
  }
};

/// The output, [ndim, capacity].
struct Coordinates {
  int64_t* data;
  int64_t capacity;
  int ndim;
  std::array<Divisor, kMaxIndexedDims> lengths{};

  Coordinates(const TensorView& x, const TensorView& indices)
      : data(indices.data<int64_t>()), capacity(indices.shape(1)), ndim(x.ndim()) {
    for (int axis = 0; axis < ndim; ++axis) lengths[axis] = Divisor(x.shape(axis));
  }

  NF_INLINE void write(int64_t slot, int64_t flat) const {
    for (int axis = ndim - 1; axis > 0; --axis) {
      data[(axis * capacity) + slot] = lengths[axis].split(flat);
    }
    data[slot] = flat;
  }
};

/// What the first pass leaves.
struct Marks {
  uint64_t* words;  ///< Whole tiles, with zeros past the last element.
  int64_t* starts;  ///< [num_tiles + 1]: the counts, and later their exclusive sums.
  int64_t num_tiles;
};

template <class Exec>
void pad_coordinates(Exec& exec, const int64_t* total, const NonzeroOutputs& outputs) {
  auto* indices = outputs.indices.data<int64_t>();
  auto* count = outputs.count.data<int64_t>();
  const int64_t ndim = outputs.indices.shape(0);
  const int64_t capacity = ndim > 0 ? outputs.indices.shape(1) : 0;
  exec.for_each("pad_coordinates", larger<int64_t>(capacity, 1), [=] NF_HD(int64_t slot) {
    if (slot == 0) *count = *total;
    if (slot < *total || slot >= capacity) return;
    for (int64_t axis = 0; axis < ndim; ++axis) indices[(axis * capacity) + slot] = -1;
  });
}

/// `Passes` has `kTileWords`, `mark`, which also sums the counts and returns the total if asked to
/// wait for it, and `write`.
template <class Exec, class Passes>
Tensor nonzero_by(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed) {
  Exec exec(ctx);
  const int64_t num_tiles = ceil_div(x.size(), 64 * Passes::kTileWords);
  const int64_t num_words = num_tiles * Passes::kTileWords;
  const auto memory = exec.template scratch<int64_t>(num_words + num_tiles + 1);
  const Marks marks{.words = reinterpret_cast<uint64_t*>(memory.get()),
                    .starts = memory.get() + num_words,
                    .num_tiles = num_tiles};
  const int64_t total = Passes::mark(exec, Elements(x), marks, fixed == nullptr);
  Tensor indices = fixed ? Tensor(fixed->indices, nullptr) : ctx.empty({x.ndim(), total}, int64);
  if (indices.size() > 0) Passes::write(exec, marks, Coordinates(x, indices));
  if (fixed != nullptr) pad_coordinates(exec, marks.starts + num_tiles, *fixed);
  return indices;
}

/// The end of a `mark` pass.
template <class Exec>
int64_t sum_tiles(Exec& exec, const Marks& marks, bool wait) {
  exec.prefix_sums(marks.starts, marks.starts, marks.num_tiles);
  return wait ? exec.read(marks.starts + marks.num_tiles) : 0;
}

template <class Exec>
struct PortableNonzero {
  static constexpr int64_t kTileWords = 16;

  static int64_t mark(Exec& exec, const Elements& elements, const Marks& marks, bool wait) {
    exec.for_each(
        "mark_nonzero", marks.num_tiles * kTileWords,
        [=] NF_HD(int64_t word) { marks.words[word] = elements.mark(word * 64, 64); }, 100);
    exec.for_each(
        "count_marks", marks.num_tiles,
        [=] NF_HD(int64_t tile) {
          marks.starts[tile] = count_before(marks, tile, (tile + 1) * kTileWords);
        },
        30);
    return sum_tiles(exec, marks, wait);
  }

  static void write(Exec& exec, const Marks& marks, const Coordinates& out) {
    exec.for_each(
        "write_coordinates", marks.num_tiles * kTileWords,
        [=] NF_HD(int64_t word) {
          uint64_t bits = marks.words[word];
          if (bits == 0) return;
          const int64_t tile = word / kTileWords;
          int64_t slot = marks.starts[tile] + count_before(marks, tile, word);
          while (bits != 0 && slot < out.capacity) out.write(slot++, (word * 64) + pop_bit(bits));
        },
        100);
  }

  NF_INLINE static int count_before(const Marks& marks, int64_t tile, int64_t end_word) {
    int count = 0;
    for (int64_t word = tile * kTileWords; word < end_word; ++word) {
      count += count_bits(marks.words[word]);
    }
    return count;
  }
};

}  // namespace nearfield
