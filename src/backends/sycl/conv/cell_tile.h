#pragma once

// What the SYCL convolution kernels share: a work-group sums the features of a few rows into the
// filter's cells in local memory. A sub-group takes a row, with its work items across the channels,
// so no two items write one value and no atomics are needed. Any sub-group size will do.

#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/sycl/conv/lanes.h"
#include "backends/sycl/executor.h"

namespace nearfield::xpu {

/// The pairs with their geometry worked out, once for all chunks.
struct Taps {
  Scratch<Sample<float>> samples;  ///< The weights hold all importances.
  Scratch<int32_t> points;         ///< -1 if the pair is skipped.

  /// For float32 features.
  static Taps of(Executor& exec, const ConvArgs& args);
};

/// The cells and input channels that a tile holds at once. A row of the tile is [cells, channels].
struct Chunk {
  int first_cell, cells, first_channel, channels;

  [[nodiscard]] int size() const { return cells * channels; }
};

struct CellTiles {
  static constexpr int kRows = 8;
  static constexpr int kRowValues = 1024;
  static constexpr int kValues = kRows * kRowValues;  ///< 32 KB, which SYCL guarantees.
  static constexpr int kMaxChannels = 16;
  /// A longer row is summed in rounds, which keeps rounding errors small.
  static constexpr int64_t kRoundPairs = 512;

  const Sample<float>* samples;
  const int32_t* points;
  const int64_t* splits;
  int64_t num_rows, num_pairs;
  const float* features;
  int in_channels;
  Vec3<int> size;  ///< Of the filter.

  /// Every chunk walks over all pairs, which does not pay for a filter of many cells.
  static bool cover(const ConvArgs& args, const DeviceLimits& limits) {
    return args.features.dtype() == float32 && args.num_cells() <= 4096 &&
           limits.local_bytes >= int64_t{kValues} * 4;
  }

  static CellTiles of(const ConvArgs& args, const Taps& taps) {
    const auto length = [&](int axis) { return static_cast<int>(args.filters.shape(axis)); };
    return {.samples = taps.samples.get(),
            .points = taps.points.get(),
            .splits = args.splits.data<int64_t>(),
            .num_rows = args.splits.size() - 1,
            .num_pairs = args.indices.size(),
            .features = args.features.data<float>(),
            .in_channels = length(3),
            .size = {length(2), length(1), length(0)}};
  }

  static int group_size(const DeviceLimits& limits) {
    return smaller(limits.group_size, kRows * kMaxChannels);
  }

  [[nodiscard]] int64_t num_tiles() const { return ceil_div(num_rows, kRows); }
  [[nodiscard]] int num_cells() const { return size.x * size.y * size.z; }
  [[nodiscard]] int64_t num_columns() const { return int64_t{num_cells()} * in_channels; }
  [[nodiscard]] int chunk_cells() const { return kRowValues / smaller(in_channels, kMaxChannels); }

  [[nodiscard]] int num_chunks() const {
    return static_cast<int>(ceil_div(num_cells(), chunk_cells()) *
                            ceil_div(in_channels, kMaxChannels));
  }

  [[nodiscard]] Chunk chunk(int number) const {
    const auto per_slice = static_cast<int>(ceil_div(num_cells(), chunk_cells()));
    const int cell = number % per_slice * chunk_cells();
    const int channel = number / per_slice * kMaxChannels;
    return {.first_cell = cell,
            .cells = smaller(chunk_cells(), num_cells() - cell),
            .first_channel = channel,
            .channels = smaller(kMaxChannels, in_channels - channel)};
  }

  /// Where a chunk starts when all are laid end to end.
  [[nodiscard]] int64_t first_column(const Chunk& chunk) const {
    return (int64_t{chunk.first_channel} * num_cells()) +
           (int64_t{chunk.first_cell} * chunk.channels);
  }

  /// Where such a column belongs among all cells and channels.
  [[nodiscard]] int64_t filter_row(int64_t column) const {
    const auto channel = static_cast<int>(column / num_cells() / kMaxChannels * kMaxChannels);
    const int64_t channels = smaller(kMaxChannels, in_channels - channel);
    const int64_t at = column - (int64_t{channel} * num_cells());
    return (at / channels * in_channels) + channel + (at % channels);
  }

  [[nodiscard]] Range pairs_of(int64_t row) const {
    return row < num_rows ? split_range(splits, row, num_pairs) : Range{};
  }

  /// At least one.
  [[nodiscard]] int64_t num_rounds(int64_t tile) const {
    int64_t longest = 1;
    for (int row = 0; row < kRows; ++row)
      longest = larger(longest, pairs_of((tile * kRows) + row).size());
    return ceil_div(longest, kRoundPairs);
  }

  /// The whole work-group calls it, and may then read all of `cells` until it calls it again.
  NF_INLINE void fill(const sycl::nd_item<1>& item, int64_t tile, const Chunk& chunk, int64_t round,
                      float* cells) const {
    const Lanes lanes(item.get_sub_group());
    sycl::group_barrier(item.get_group());
    for (int row = lanes.team; row < kRows; row += lanes.teams) {
      const Range all = pairs_of((tile * kRows) + row);
      const int64_t begin = all.begin + (round * kRoundPairs);
      fill_row(lanes, {begin, smaller(begin + kRoundPairs, all.end)}, chunk,
               cells + (int64_t{row} * kRowValues));
    }
    sycl::group_barrier(item.get_group());
  }

  NF_INLINE void fill_row(const Lanes& lanes, Range pairs, const Chunk& chunk, float* row) const {
    const int64_t stride = chunk.channels;
    for (int cell = 0; cell < chunk.cells; ++cell)
      lanes.share(stride,
                  [&](int64_t channel) NF_INLINE_LAMBDA { row[(cell * stride) + channel] = 0; });
    for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
      const int64_t point = points[pair];
      if (point < 0) continue;
      const Sample<float> sample = samples[pair];
      const float* from = features + (point * in_channels) + chunk.first_channel;
      lanes.share(stride, [&](int64_t channel) NF_INLINE_LAMBDA {
        const float value = sample.weight * from[channel];
        for_each_corner(sample, size, [&](int cell, float share) NF_INLINE_LAMBDA {
          const int own = cell - chunk.first_cell;
          if (own < 0 || own >= chunk.cells) return;
          // A cell out of reach stays as it is, even if the value is not finite.
          float& sum = row[(own * stride) + channel];
          sum = sycl::fma(share, share == 0 ? 0.0F : value, sum);
        });
      });
    }
  }
};

}  // namespace nearfield::xpu
