#pragma once

// What the fused kernels need to have ready.

#include <cstdint>

#include "algorithms/conv/spatial_order.h"
#include "backends/gpu/conv/row_lanes.h"
#include "backends/gpu/conv/tap_stream.h"
#include "core/shared_taps.h"

namespace nearfield::gpu {

/// Owns the memory behind Taps.
struct StoredTaps {
  static constexpr int64_t kBytesPerPair = sizeof(Sample<float>) + sizeof(uint32_t);

  Scratch<Sample<float>> samples;
  Scratch<uint32_t> numbers;

  /// `more_bytes` is the scratch memory that the caller will ask for next.
  template <class P>
  static StoredTaps of(Executor& exec, const ConvArgs& args, const ConvGeometry<float, P>& geometry,
                       int64_t more_bytes = 0) {
    return detail::SharedTaps::find_or_make<StoredTaps>(args, [&](bool is_kept) {
      exec.reserve((geometry.num_pairs * kBytesPerPair) + (is_kept ? 0 : more_bytes));
      const StoredTaps taps{exec.scratch<Sample<float>>(geometry.num_pairs),
                            exec.scratch<uint32_t>(geometry.num_pairs)};
      const bool nearest = geometry.interpolation == Interpolation::nearest_neighbor;
      exec.launch("taps",
                  nearest ? kernel<taps_kernel<P, true>>() : kernel<taps_kernel<P, false>>(),
                  row_lanes_shape(geometry.num_rows, kTapLanes), geometry, taps.samples.get(),
                  taps.numbers.get());
      return taps;
    });
  }

  [[nodiscard]] Taps view() const { return {samples.get(), numbers.get()}; }
};

/// The order to take the outputs in. Null if the table that pairs read from stays in the L2 cache
/// in any order, or is hardly reused.
template <class P>
Scratch<int32_t> output_order(Executor& exec, const ConvGeometry<float, P>& geometry,
                              int64_t table_bytes) {
  const bool pays =
      table_bytes > exec.cache_bytes() && geometry.num_pairs >= int64_t{4} * geometry.num_rows;
  return pays ? spatial_order(exec, geometry) : nullptr;
}

}  // namespace nearfield::gpu
