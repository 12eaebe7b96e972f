#pragma once

// Tells for 64 boxes at once which of them might meet a rectangle. The x and the y axis are each
// cut into slabs between some of the boxes' centres. A slab has one word for the boxes that begin
// in or before it, and one for those that end in or after it.

#include <array>
#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"

namespace nearfield {

/// A rectangle along the axes.
template <class T>
struct Footprint {
  std::array<T, 2> centre, reach;
};

/// The slabs that something spans on each axis.
struct SlabSpan {
  std::array<uint8_t, 2> first, last;
};

template <class T>
struct BoxSieve {
  static constexpr int kSlabs = 64;

  using Walls = std::array<std::array<T, kSlabs>, 2>;

  struct Word {
    std::array<std::array<uint64_t, kSlabs>, 2> begun, not_ended;

    [[nodiscard]] NF_INLINE uint64_t meeting(SlabSpan span) const {
      return begun[0][span.last[0]] & not_ended[0][span.first[0]] & begun[1][span.last[1]] &
             not_ended[1][span.first[1]];
    }
  };

  Walls* walls;  ///< For each cloud. They rise, and the first is not used.
  Word* words;
  int64_t num_boxes;  ///< Of one cloud.
  int64_t num_words;  ///< Likewise.

  [[nodiscard]] NF_INLINE const Word& word(int64_t cloud, int64_t number) const {
    return words[(cloud * num_words) + number];
  }

  /// NaN is in the first.
  [[nodiscard]] NF_INLINE uint8_t slab_of(int64_t cloud, int axis, T coordinate) const {
    int slab = 0;
    for (int step = kSlabs / 2; step > 0; step /= 2) {
      slab += walls[cloud][axis][slab + step] <= coordinate ? step : 0;
    }
    return static_cast<uint8_t>(slab);
  }

  [[nodiscard]] NF_INLINE SlabSpan span_of(int64_t cloud, const T* point) const {
    const std::array slabs{slab_of(cloud, 0, point[0]), slab_of(cloud, 1, point[1])};
    return {slabs, slabs};
  }

  /// A reach that is not finite spans all.
  [[nodiscard]] NF_INLINE SlabSpan span_of(int64_t cloud, const Footprint<T>& box) const {
    SlabSpan span{{0, 0}, {kSlabs - 1, kSlabs - 1}};
    for (int axis = 0; axis < 2; ++axis) {
      if (!is_finite(box.reach[axis])) continue;
      span.first[axis] = slab_of(cloud, axis, box.centre[axis] - box.reach[axis]);
      span.last[axis] = slab_of(cloud, axis, box.centre[axis] + box.reach[axis]);
    }
    return span;
  }
};

/// Owns the memory behind a BoxSieve. `footprint(i)` gives that of a box, counted through all
/// clouds, and `footprint.centre(i, axis)` its centre alone.
template <class T, class Footprints>
struct SievedBoxes {
  using Sieve = BoxSieve<T>;

  Footprints footprint;
  Scratch<typename Sieve::Walls> walls;
  Scratch<typename Sieve::Word> words;
  Scratch<SlabSpan> spans;
  Sieve view;

  /// It holds no boxes yet.
  template <class Exec>
  SievedBoxes(Exec& exec, int64_t num_clouds, int64_t num_boxes, Footprints footprint)
      : footprint(footprint),
        walls(exec.template scratch<typename Sieve::Walls>(num_clouds)),
        words(exec.template scratch<typename Sieve::Word>(num_clouds * ceil_div(num_boxes, 64))),
        spans(exec.template scratch<SlabSpan>(num_clouds * num_boxes)),
        view{walls.get(), words.get(), num_boxes, ceil_div(num_boxes, 64)} {
    find_walls(exec, num_clouds);
  }

  /// Sorts a sample of the centres, by counting for each how many come before it.
  template <class Exec>
  void find_walls(Exec& exec, int64_t num_clouds) const {
    constexpr int kSlabs = Sieve::kSlabs;
    const Sieve sieve = view;
    const Footprints footprints = footprint;
    exec.for_each(
        "find_walls", num_clouds * 2 * kSlabs,
        [=] NF_HD(int64_t item) {
          const int64_t cloud = item / kSlabs / 2;
          const int64_t axis = item / kSlabs % 2;
          const auto sample = [&](int64_t i) {
            if (sieve.num_boxes == 0) return T{0};
            const int64_t box = (cloud * sieve.num_boxes) + (i * sieve.num_boxes / kSlabs);
            return clamped(footprints.centre(box, axis), -kLargest<T>, kLargest<T>);
          };
          const int64_t own = item % kSlabs;
          const T value = sample(own);
          int rank = 0;
          for (int other = 0; other < kSlabs; ++other) {
            const T theirs = sample(other);
            rank += theirs < value || (theirs == value && other < own) ? 1 : 0;
          }
          sieve.walls[cloud][axis][rank] = value;
        },
        100);
  }

  /// Takes in some words, counted through all clouds.
  template <class Exec>
  void add(Exec& exec, Range numbers) const {
    const Sieve sieve = view;
    const Footprints footprints = footprint;
    SlabSpan* span = spans.get();
    exec.for_each(
        "span_boxes", 64 * numbers.size(),
        [=] NF_HD(int64_t item) {
          const int64_t number = numbers.begin + (item / 64);
          const int64_t cloud = number / sieve.num_words;
          const int64_t box = ((number - (cloud * sieve.num_words)) * 64) + (item % 64);
          if (box >= sieve.num_boxes) return;
          const int64_t at = (cloud * sieve.num_boxes) + box;
          span[at] = sieve.span_of(cloud, footprints(at));
        },
        40);
    exec.for_each(
        "fill_sieve", 4 * numbers.size(),
        [=] NF_HD(int64_t item) {
          const int64_t number = numbers.begin + (item / 4);
          const int64_t first = number % sieve.num_words * 64;
          const SlabSpan* own = span + (number / sieve.num_words * sieve.num_boxes) + first;
          const int64_t axis = item % 2;
          const bool begins = item % 4 < 2;
          std::array<uint64_t, Sieve::kSlabs> bits{};
          for (int64_t i = 0; i < smaller<int64_t>(sieve.num_boxes - first, 64); ++i) {
            bits[begins ? own[i].first[axis] : own[i].last[axis]] |= uint64_t{1} << i;
          }
          auto& sets = (begins ? sieve.words[number].begun : sieve.words[number].not_ended)[axis];
          uint64_t all = 0;
          for (int step = 0; step < Sieve::kSlabs; ++step) {
            const int slab = begins ? step : Sieve::kSlabs - 1 - step;
            sets[slab] = all |= bits[slab];
          }
        },
        200);
  }
};

}  // namespace nearfield
