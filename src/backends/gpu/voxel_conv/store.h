#pragma once

// From the sums in a warp's registers to rows of the result.

#include <array>

#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

template <class T>
struct alignas(kUnitBytes) EightOf {
  T values[8];
};

/// Finishes and writes a lane's 8 channels of a column group.
template <Factors kFactors, bool kWholeUnits>
NF_DEVICE void store_eight(const ConvProblem& problem, std::array<float, 8> values, int32_t row,
                           int channel) {
  using T = ElementOf<kFactors>;
  if (row < 0 || channel >= problem.out_channels) return;
  const int64_t at = (int64_t{row} * problem.out_channels) + channel;
  const auto* residual = static_cast<const T*>(problem.residual);
  T* out = static_cast<T*>(problem.out) + at;
  if constexpr (kWholeUnits) {
    EightOf<T> eight{};
    if (residual != nullptr || !problem.epilogue.changes_nothing()) {
      if (residual != nullptr) eight = *reinterpret_cast<const EightOf<T>*>(residual + at);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        values[i] = problem.epilogue(values[i], channel + i, static_cast<float>(eight.values[i]));
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) eight.values[i] = static_cast<T>(values[i]);
    *reinterpret_cast<EightOf<T>*>(out) = eight;
  } else {
    // A loop that shifts the values down, since eight copies of its body would compile slowly.
#pragma unroll 1
    for (int i = 0; i < smaller(8, problem.out_channels - channel); ++i) {
      const float added = residual != nullptr ? static_cast<float>(residual[at + i]) : 0;
      out[i] = static_cast<T>(problem.epilogue(values[0], channel + i, added));
#pragma unroll
      for (int j = 0; j < 7; ++j) values[j] = values[j + 1];
    }
  }
}

}  // namespace nearfield::gpu
