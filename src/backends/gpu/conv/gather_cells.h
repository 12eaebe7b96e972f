#pragma once

// The first half of the fused convolution: a warp sums the features of one output's neighbours into
// filter cells. That is a matrix product too, of [cells x pairs] weights, which are made in
// registers, and [pairs x channels] features.

#include <cstdint>

#include "algorithms/conv/problem.h"
#include "backends/gpu/conv/chunk.h"
#include "backends/gpu/conv/filter_product.h"
#include "backends/gpu/conv/tap_stream.h"

namespace nearfield::gpu {

/// With few channels, ordering the taps costs more than leaving out planes saves.
template <int kChannels>
inline constexpr bool kSkipsPlanes = kChannels >= 16;

/// `hat` in two instructions.
NF_DEVICE inline float cell_share(float position, float cell) {
  return saturated(1 - absolute(position - cell));
}

/// What a lane needs for the slot `quad_id()` and one column of a chunk.
struct CellLane {
  Vec3<float> cell;      ///< Its first.
  const char* row_zero;  ///< Where its features of point number 0 would be.
  uint32_t row_bytes;
  int valid_channels;  ///< From its first on.

  template <class Shape>
  NF_DEVICE CellLane(const Shape& chunk, int column, const float* features, int channels)
      : cell{static_cast<float>(chunk.x(quad_id())), static_cast<float>(chunk.y(quad_id())),
             static_cast<float>(chunk.z(column, 0))},
        row_zero(reinterpret_cast<const char*>(features + chunk.channel(column) - channels)),
        row_bytes(channels * sizeof(float)),
        valid_channels(channels - chunk.channel(column)) {}

  [[nodiscard]] NF_DEVICE const float* row(uint32_t number) const {
    return reinterpret_cast<const float*>(row_zero + (uint64_t{number} * row_bytes));
  }
};

struct Gathered {
  unsigned planes = 0;   ///< A bit for each plane that may hold something other than zeros.
  bool has_tap = false;  ///< Whether this lane had a pair that is not skipped.
};

/// Sums a chunk's cells for one batch of pairs after another. `CellSums` has the lane's `column()`,
/// reads features `kLoaded` at a time, and adds a batch to sums that lie as `filter_row` says.
template <int kChannels, class Products>
class CellGatherer {
  using Shape = Chunk<kChannels>;
  using CellSums = typename Products::template CellSums<kChannels>;

 public:
  /// For `rows_are_aligned`.
  static constexpr int kLoaded = CellSums::kLoaded;

  NF_DEVICE CellGatherer(const Shape& chunk, const float* features, int channels, bool aligned)
      : sums_{CellLane(chunk, CellSums::column(), features, channels)}, aligned_(aligned) {}

  /// Writes the chunk's `kSize` sums over a row's pairs to `cells`. The first of them are
  /// `arriving`, and afterwards the first of `next_row()` are.
  template <class NextRow>
  NF_DEVICE Gathered gather(const Taps& taps, Range pairs, NextRow next_row, ArrivingTaps& arriving,
                            TapBatch& batch, float4* cells) const {
    Gathered row;
    cells += lane_id();
    bool adds = false;
    do {
      float4 sums[Shape::kTiles] = {};
      int batches = kPairsPerBlock / TapBatch::kSize;
#pragma unroll 1
      do {
        const PlaneEnds ends = stage(arriving, batch);
        row.planes |= kSkipsPlanes<kChannels> ? ends.planes() : 0b1111U;
        row.has_tap = row.has_tap || arriving.has_tap();
        pairs.begin += arriving.count();
        arriving = ArrivingTaps(taps, pairs.size() > 0 ? pairs : next_row());
        if (kLoaded == 1 || aligned_) {
          sums_.template add_batch<true>(batch, ends, sums);
        } else {
          sums_.template add_batch<false>(batch, ends, sums);
        }
      } while (pairs.size() > 0 && --batches > 0);
      if (adds) {
#pragma unroll
        for (int tile = 0; tile < Shape::kTiles; ++tile) sums[tile] += cells[tile * kWarpSize];
      }
#pragma unroll
      for (int tile = 0; tile < Shape::kTiles; ++tile) cells[tile * kWarpSize] = sums[tile];
      adds = true;
    } while (pairs.size() > 0);
    return row;
  }

 private:
  /// Puts the taps into `batch` in the order that `add_batch` needs.
  NF_DEVICE PlaneEnds stage(const ArrivingTaps& taps, TapBatch& batch) const {
    PlaneEnds ends{.all = taps.count()};
    sync_warp();
    if constexpr (kSkipsPlanes<kChannels>) {
      ends = taps.store_by_plane(batch, sums_.lane.cell.z);
    } else {
      taps.store(batch);
    }
    sync_warp();
    return ends;
  }

  CellSums sums_;
  bool aligned_;
};

}  // namespace nearfield::gpu
