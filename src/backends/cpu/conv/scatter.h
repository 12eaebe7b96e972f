#pragma once

// Sums the features of a row's pairs into the cells of the filter.

#include <array>
#include <cstdint>
#include <cstring>

#include "backends/cpu/conv/plan.h"
#include "backends/cpu/conv/tile.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// One slice of the features, and the shape of the cells that it goes to.
template <class T>
struct ScatterSource {
  const T* features;  ///< The slice's first channel of the first point.
  const T* features_end;
  int64_t in_channels;
  int count;  ///< Of the slice's channels.
  Corners corners;

  static ScatterSource of(const T* all, int64_t channels, const ConvShape& shape,
                          const Slice& slice) {
    return {.features = all + slice.first,
            .features_end = all + (shape.num_points * channels),
            .in_channels = channels,
            .count = slice.count,
            .corners = shape.corners};
  }

  template <int kWidth>
  NF_INLINE void prefetch_point(int32_t point) const {
    const T* row = features + (point * in_channels);
    NF_UNROLL
    for (int c = 0; c < kWidth; c += kCacheLine / sizeof(T)) __builtin_prefetch(row + c);
  }
};

/// kWidth channels of one point.
template <class T, int kWidth>
struct Channels {
  static constexpr int kPartLanes = kWidth < kLanes<T> ? kWidth : kLanes<T>;
  static constexpr int kParts = kWidth / kPartLanes;
  using Part = VectorOf<T, kPartLanes>;

  std::array<Part, kParts> parts;

  NF_INLINE static Channels at(const T* from) {
    Channels channels;
    NF_UNROLL
    for (int i = 0; i < kParts; ++i)
      channels.parts[i] = load<T, kPartLanes>(from + (i * kPartLanes));
    return channels;
  }

  /// Zeros take the place of the channels after `count`, where `keep` has no bits set.
  NF_INLINE static Channels first_at(const T* from, const T* end, int count,
                                     const LaneInt<T>* keep) {
    if (end - from < kWidth) {
      std::array<T, kWidth> padded{};
      std::memcpy(padded.data(), from, count * sizeof(T));
      return at(padded.data());
    }
    using Bits = VectorOf<LaneInt<T>, kPartLanes>;
    Channels channels = at(from);
    NF_UNROLL
    for (int i = 0; i < kParts; ++i) {
      const Bits mask = load<LaneInt<T>, kPartLanes>(keep + (i * kPartLanes));
      channels.parts[i] = reinterpret_cast<Part>(reinterpret_cast<Bits>(channels.parts[i]) & mask);
    }
    return channels;
  }

  /// The lanes add up to the dot product.
  [[nodiscard]] NF_INLINE Part times(const Channels& other) const {
    Part sum = parts[0] * other.parts[0];  // NOLINT(misc-const-correctness): only with one part
    if constexpr (kParts > 1) {
      NF_UNROLL
      for (int i = 1; i < kParts; ++i) sum = multiply_add(parts[i], other.parts[i], sum);
    }
    return sum;
  }

  NF_INLINE void add_to(T* cell, T share) const {
    NF_UNROLL
    for (int i = 0; i < kParts; ++i) {
      T* sums = cell + (i * kPartLanes);
      if constexpr (kPartLanes == kLanes<T>) {
        store(sums, multiply_add(broadcast(share), parts[i], load(sums)));
      } else {
        store(sums, (share * parts[i]) + load<T, kPartLanes>(sums));
      }
    }
  }
};

/// kPlain: the slice is not padded, and each pair has eight corners.
template <class T, int kWidth, bool kPlain>
void scatter_with(const ScatterSource<T>& shared, const Taps<T>& taps, Range range, T* cells) {
  const ScatterSource<T> source = shared;  // a copy, which no store can change
  std::array<LaneInt<T>, kWidth> keep;
  for (int c = 0; c < kWidth; ++c) keep[c] = c < source.count ? -1 : 0;

  for (int64_t i = range.begin; i < range.end; ++i) {
    source.template prefetch_point<kWidth>(taps.point[i + kPairsAhead]);
    if (taps.point[i] < 0) continue;
    const T* from = source.features + (taps.point[i] * source.in_channels);
    using Row = Channels<T, kWidth>;
    const Row channels = kPlain
                             ? Row::at(from)
                             : Row::first_at(from, source.features_end, source.count, keep.data());
    T* first = cells + (int64_t{taps.cell[i]} * kWidth);
    NF_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      if (!kPlain && !source.corners.has(corner)) continue;
      channels.add_to(first + (source.corners.offset(corner) * kWidth), taps.share[corner][i]);
    }
  }
}

template <class T>
using Scatter = void (*)(const ScatterSource<T>&, const Taps<T>&, Range, T* cells);

template <class T, int kWidth = ConvPlan<T>::kMaxWidth>
Scatter<T> scatter_for(const ScatterSource<T>& source, int width) {
  if constexpr (kWidth > 1) {
    if (width < kWidth) return scatter_for<T, kWidth / 2>(source, width);
  }
  const bool plain = source.count == kWidth && source.corners.has(7);
  return plain ? scatter_with<T, kWidth, true> : scatter_with<T, kWidth, false>;
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
