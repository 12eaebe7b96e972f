#pragma once

#include <array>
#include <cstdint>

#include "algorithms/bits.h"

namespace nearfield {

/// Cells of a square or a cube, and their places on a Morton or a Hilbert curve (J. Skilling,
/// Programming the Hilbert curve, 2004). It takes a few at once, since the steps for one depend on
/// each other. A `Code` is uint64_t, or uint32_t if that holds it.
template <int kAxes, int kCount>
struct CurveCells {
  std::array<std::array<uint32_t, kCount>, kAxes> axes{};

  /// Replaces the axes by those whose interleaved bits are the Hilbert code. A word may hold
  /// several cells of `kField` bits, which start at the bits of `ones`.
  template <int kField = 32>
  NF_INLINE void to_hilbert(int bits, uint32_t ones = 1) {
    // Mirrors or exchanges the finer bits, so that each octant is entered at its corner.
    auto& first = axes[0];
    for (int level = bits - 1; level > 0; --level) {
      const uint32_t below = (ones << level) - ones;
      const auto below_if_set = [&](uint32_t axis) {
        const uint32_t set = axis & (ones << level);
        return set - (set >> level);
      };
      const auto turn_by = [&](uint32_t& x, uint32_t& axis) {
        const uint32_t mirrored = below_if_set(axis);
        const uint32_t exchanged = (x ^ axis) & below & ~mirrored;
        axis ^= exchanged;
        x ^= exchanged | mirrored;
      };
      // As one loop, GCC would merge two levels of it and then not vectorise.
      for (int i = 0; i < kCount; ++i) first[i] ^= below_if_set(first[i]);
      for (int i = 0; i < kCount; ++i) {
        turn_by(first[i], axes[1][i]);
        if constexpr (kAxes == 3) turn_by(first[i], axes[2][i]);
      }
    }
    // From Gray's code: each bit becomes the parity of itself and all before it.
    for (int i = 0; i < kCount; ++i) {
      for (int axis = 1; axis < kAxes; ++axis) axes[axis][i] ^= axes[axis - 1][i];
      const auto lowered = [&](uint32_t word, int step) {
        return (word >> step) & (ones * (~0U >> (32 - kField + step)));
      };
      uint32_t parity = lowered(axes[kAxes - 1][i], 1);
      for (int step = 1; step < kField; step *= 2) parity ^= lowered(parity, step);
      for (int axis = 0; axis < kAxes; ++axis) axes[axis][i] ^= parity;
    }
  }

  /// The same on all cells in one word, for a device without vectors. Each has to fit its share.
  NF_INLINE void to_hilbert_packed(int bits) {
    constexpr int kField = 32 / kCount;
    constexpr uint32_t kMask = (1U << kField) - 1;
    CurveCells<kAxes, 1> packed;
    uint32_t ones = 0;
    for (int i = 0; i < kCount; ++i) {
      ones |= 1U << (i * kField);
      for (int axis = 0; axis < kAxes; ++axis) {
        packed.axes[axis][0] |= (axes[axis][i] & kMask) << (i * kField);
      }
    }
    packed.template to_hilbert<kField>(bits, ones);
    for (int i = 0; i < kCount; ++i) {
      for (int axis = 0; axis < kAxes; ++axis) {
        axes[axis][i] = (packed.axes[axis][0] >> (i * kField)) & kMask;
      }
    }
  }

  template <class Code>
  [[nodiscard]] NF_INLINE Code interleaved(int i) const {
    const auto spread = [&](int axis) {
      if constexpr (kAxes == 2) return static_cast<Code>(spread_32_bits(axes[axis][i]));
      return static_cast<Code>(sizeof(Code) == 4 ? spread_10_bits(axes[axis][i])
                                                 : spread_21_bits(axes[axis][i]));
    };
    const Code both = (spread(0) << 1) | spread(1);
    return kAxes == 2 ? both : (both << 1) | spread(kAxes - 1);
  }
};

}  // namespace nearfield
