#pragma once

// The convolution that carries a gradient back to the features gathers the very cells that the
// gradient of the filter needs. So it leaves them in device memory, some thousand rows at a time,
// which costs less than gathering them again.

#include <cstdint>

#include "backends/gpu/conv/chunk.h"
#include "backends/gpu/warp.h"
#include "core/op_table.h"

namespace nearfield::gpu {

/// Of a row's chunk, only the planes that it reaches are written.
struct KeptCells {
  static constexpr int kChannels = 32;
  using Shape = Chunk<kChannels>;
  /// A piece is 32 elements of 8 rows, as one step of the product reads them.
  static constexpr int kPieces = Shape::kSize / 32;
  static constexpr int kPieceQuads = 64;

  struct alignas(8) Row {
    int32_t output;
    uint32_t planes;
  };

  Row* rows;         ///< [chunks, capacity]
  float4* cells;     ///< [chunks, capacity / 8, kPieces, kPieceQuads]
  int64_t capacity;  ///< A multiple of 8.

  /// Where a row begins in its first piece.
  [[nodiscard]] __device__ float4* cells_of(int chunk, int64_t row) const {
    return cells + (((chunk * capacity) + row) / 8 * kPieces * kPieceQuads) + (row % 8 * 8);
  }

  /// A warp calls it with what its CellGatherer wrote.
  __device__ void store(int chunk, int64_t row, Row kept, const float4* gathered) const {
    if (lane_id() == 0) rows[(chunk * capacity) + row] = kept;
    float4* to = cells_of(chunk, row) + (lane_id() / 8 * kPieceQuads) + (lane_id() % 8);
#pragma unroll
    for (int tile = 0; tile < Shape::kTiles; ++tile) {
      if (((kept.planes >> (tile / Shape::kLaneChannels)) & 1U) == 0) continue;
      store_once(to + (tile * 4 * kPieceQuads), gathered[(tile * kWarpSize) + lane_id()]);
    }
  }
};

/// Sums the gradient of the filter from one filling of KeptCells after another.
class KeptGradient {
 public:
  /// As many as one block of the fused kernel can take, which then fills rows in their order.
  static constexpr int64_t kMostWaves = 12;

  /// Whether it beats gathering again, and `wave_rows` rows at a time fit its memory.
  static bool suits(const ConvArgs& args, const TensorView& out_gradient, int64_t wave_rows);

  KeptGradient(Executor& exec, const ConvArgs& args, const TensorView& out_gradient,
               int64_t wave_rows);

  /// Has room for whole waves.
  [[nodiscard]] const KeptCells& cells() const { return kept_; }

  void add(int64_t num_rows);
  void finish(float* out) const;

 private:
  template <class Run>
  void with_tile(Run run) const;

  Executor& exec_;
  Chunking chunking_;
  int in_channels_, out_channels_;
  int num_chunks_, num_panels_, num_parts_;
  bool allow_tf32_;
  bool has_parts_ = false;
  const float* out_gradient_;
  Scratch<KeptCells::Row> rows_;
  Scratch<float4> cells_, parts_;
  KeptCells kept_;
};

}  // namespace nearfield::gpu
