#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "algorithms/indexing/nonzero.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// A bit for each element of one vector.
template <class Bits>
NF_INLINE uint64_t mark_vector(const std::byte* from, Bits value_bits) {
  const Vec<Bits> values = load(reinterpret_cast<const Bits*>(from)) & value_bits;
  if constexpr (sizeof(Bits) >= 4) {
    return mask_of(values != 0);
  } else if constexpr (sizeof(Bits) == 1) {
    return nonzero_bytes(values);
  } else {
    const auto narrow = __builtin_convertvector(values != 0, VectorOf<int8_t, kLanes<Bits>>);
    Vec<int8_t> bytes{};
    store(&bytes, narrow);
    return nonzero_bytes(bytes);
  }
}

template <class Bits>
inline void mark_words(const Elements& elements, int64_t begin, int64_t end, uint64_t* words) {
  constexpr int64_t kWordBytes = 64 * sizeof(Bits);
  constexpr int64_t kAhead = 2048;  // the processor's own prefetch stops at every page
  const auto value_bits = static_cast<Bits>(elements.value_bits);
  const std::byte* from = elements.data + (begin * kWordBytes);
  for (int64_t word = begin; word < end; ++word, from += kWordBytes) {
    for (int at = 0; at < kWordBytes; at += kCacheLine) __builtin_prefetch(from + kAhead + at);
    uint64_t marks = 0;
    NF_UNROLL
    for (int at = 0; at < 64; at += kLanes<Bits>) {
      marks |= mark_vector(from + (at * sizeof(Bits)), value_bits) << at;
    }
    words[word] = marks;
  }
}

struct NonzeroPasses {
  static constexpr int64_t kTileWords = 64;
  static constexpr int64_t kTileSize = 64 * kTileWords;
  static constexpr int64_t kTilesPerTask = 64;

  static int64_t mark(Executor& exec, const Elements& elements, const Marks& marks, bool wait) {
    exec.for_blocks(marks.num_tiles, kTilesPerTask, [&](int64_t begin, int64_t end, int) {
      for (int64_t tile = begin; tile < end; ++tile) mark_tile(elements, marks, tile);
    });
    return sum_tiles(exec, marks, wait);
  }

  static void write(Executor& exec, const Marks& marks, const Coordinates& out) {
    // A task should fill whole huge pages, or two threads fault in the same one.
    const auto tiles_per_task =
        clamped<int64_t>(marks.num_tiles / (8 * int64_t{exec.num_threads()}), kTilesPerTask, 1024);
    exec.for_blocks(marks.num_tiles, tiles_per_task, [&](int64_t begin, int64_t end, int) {
      for (int64_t tile = begin; tile < end; ++tile) write_tile(marks, tile, out);
    });
  }

 private:
  static constexpr int kBurst = 4;
  using Places = std::array<uint32_t, kTileSize + kBurst>;

  static void mark_tile(const Elements& elements, const Marks& marks, int64_t tile) {
    const int64_t begin = tile * kTileWords;
    const int64_t end = begin + kTileWords;
    const bool packed = elements.layout.is_dense() && elements.itemsize <= 8;
    const int64_t middle = packed ? clamped(elements.size / 64, begin, end) : begin;
    if (elements.itemsize == 1) mark_words<int8_t>(elements, begin, middle, marks.words);
    if (elements.itemsize == 2) mark_words<int16_t>(elements, begin, middle, marks.words);
    if (elements.itemsize == 4) mark_words<int32_t>(elements, begin, middle, marks.words);
    if (elements.itemsize == 8) mark_words<int64_t>(elements, begin, middle, marks.words);
    for (int64_t word = middle; word < end; ++word) {
      marks.words[word] = elements.mark(word * 64, 64);
    }
    int count = 0;
    for (int64_t word = begin; word < end; ++word) count += count_bits(marks.words[word]);
    marks.starts[tile] = count;
  }

  /// Lists the set bits. Taking a few at a time, wanted or not, spares sparse words a branch that
  /// cannot be predicted.
  static void list_places(const uint64_t* words, Places& places) {
    constexpr uint64_t kTop = uint64_t{1} << 63;
    int next = 0;
    for (uint32_t word = 0; word < kTileWords; ++word) {
      uint64_t bits = words[word];
      int64_t to = next;
      next += count_bits(bits);
      for (bool more = true; more; more = bits != 0) {
        NF_UNROLL
        for (int step = 0; step < kBurst; ++step) {
          places[to++] = (word * 64) + __builtin_ctzll(bits | kTop);
          bits &= bits - 1;
        }
      }
    }
  }

  static void write_tile(const Marks& marks, int64_t tile, const Coordinates& out) {
    const int64_t start = marks.starts[tile];
    const int64_t count = smaller(marks.starts[tile + 1], out.capacity) - start;
    if (count <= 0) return;
    Places places;
    list_places(marks.words + (tile * kTileWords), places);
    // Adding the small places to the tile's first coordinates, with carries, keeps the divisions
    // within 32 bits, where they vectorise.
    int64_t first = tile * kTileSize;
    for (int axis = out.ndim - 1; axis > 0; --axis) {
      const Divisor length = out.lengths[axis];
      const int64_t origin = length.split(first);
      int64_t* to = out.data + (axis * out.capacity) + start;
      if (origin + kTileSize < Divisor::kSmall) {
        for (int64_t i = 0; i < count; ++i) {
          const uint32_t sum = static_cast<uint32_t>(origin) + places[i];
          places[i] = length.divide_small(sum);
          to[i] = sum - (places[i] * static_cast<uint32_t>(length.value()));
        }
      } else {
        for (int64_t i = 0; i < count; ++i) {
          int64_t sum = origin + places[i];
          to[i] = length.split(sum);
          places[i] = static_cast<uint32_t>(sum);
        }
      }
    }
    int64_t* to = out.data + start;
    for (int64_t i = 0; i < count; ++i) to[i] = first + places[i];
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
