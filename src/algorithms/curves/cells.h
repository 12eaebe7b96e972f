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

  /// Mirrors or exchanges the finer bits, so that each octant is entered at its corner.
  NF_INLINE void turn(int bits) {
    auto& first = axes[0];
    for (int level = bits - 1; level > 0; --level) {
      const uint32_t below = (1U << level) - 1;
      const auto turn_by = [&](uint32_t& x, uint32_t& axis) {
        const uint32_t bit = (axis >> level) & 1U;
        const uint32_t exchanged = (x ^ axis) & below & (bit - 1);
        axis ^= exchanged;
        x ^= exchanged | (below & -bit);
      };
      // As one loop, GCC would merge two levels of it and then not vectorise.
      for (int i = 0; i < kCount; ++i) first[i] ^= below & -((first[i] >> level) & 1U);
      for (int i = 0; i < kCount; ++i) {
        turn_by(first[i], axes[1][i]);
        if constexpr (kAxes == 3) turn_by(first[i], axes[2][i]);
      }
    }
  }

  template <class Code>
  [[nodiscard]] NF_INLINE Code morton(int i) const {
    const auto spread = [&](int axis) {
      if constexpr (kAxes == 2) return static_cast<Code>(spread_32_bits(axes[axis][i]));
      return static_cast<Code>(sizeof(Code) == 4 ? spread_10_bits(axes[axis][i])
                                                 : spread_21_bits(axes[axis][i]));
    };
    const Code both = (spread(0) << 1) | spread(1);
    return kAxes == 2 ? both : (both << 1) | spread(kAxes - 1);
  }

  /// After `turn`.
  template <class Code>
  [[nodiscard]] NF_INLINE Code hilbert(int i) const {
    Code code = morton<Code>(i);
    for (unsigned step = 1; step < 8 * sizeof(Code); step *= 2) code ^= code >> step;
    return code;
  }
};

}  // namespace nearfield
