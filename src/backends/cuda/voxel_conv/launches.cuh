#pragma once

// What the files of this folder call in each other.

#include <cstdint>

#include "algorithms/voxel_conv/operands.h"
#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {

/// What is multiplied. The last two are both stored as float32.
enum class Factors : uint8_t { float16, bfloat16, tf32, float32 };

constexpr int bytes_of(Factors factors) { return factors < Factors::tf32 ? 2 : 4; }

/// Rows are read in units of this many bytes.
inline constexpr int kUnitBytes = 16;

/// Features or gradients whose rows are whole, aligned units. Any padding is zero.
struct UnitRows {
  const char* data;
  int row_bytes;

  /// Row -1 gives an address that must not be read. From C++ it would be a 64-bit product.
  __device__ const char* at(int32_t row, int byte) const {
    const char* address = nullptr;
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(address)
        : "r"(row), "r"(row_bytes), "l"(data + byte));
    return address;
  }
};

/// The rows of `tensor`, or of a padded copy of it in `memory`.
UnitRows unit_rows(Executor& exec, const TensorView& tensor, Scratch<uint16_t>& memory);

/// A lane's sums in a row are 8 consecutive channels out of each group of this many columns.
inline constexpr int kColumnGroup = 32;

/// A filter as [cells, chunks, columns, chunk_bytes], with zeros beyond its channels. Columns are
/// ordered for `kColumnGroup`, and chunks of 128 bytes have the swizzle of `wgmma`.
struct PackedFilter {
  const char* data;
  int chunks, columns;
};

/// The slots that share a `wgmma`, and so skip a cell together.
inline constexpr int kStripSlots = 64;

/// A table's tiles by falling cost.
struct TileOrder {
  static constexpr int kMostTiles = 8192;  ///< With more, each block's share evens out anyway.
  static constexpr int kMostStrips = 4;

  voxel::TableView table{};
  int strips = 0;            ///< Of a tile: a power of two.
  int32_t* tiles = nullptr;  ///< Null for no order.
};

/// Writes `order` in the same launch.
PackedFilter pack_filter(Executor& exec, const TensorView& filters, Factors factors,
                         int chunk_bytes, int column_multiple, Scratch<uint4>& memory,
                         const TileOrder& order = {});

struct ConvProblem {
  UnitRows features;
  PackedFilter filter;
  voxel::TableView table;
  voxel::Epilogue<float> epilogue;
  const void* residual;
  void* out;
  int out_channels;
  bool whole_units;  ///< Whether `out` and `residual` can be accessed 8 channels at a time.
};

/// These two pack the filter. The second needs `whole_units`, and takes no `Factors::float32`.
void convolve_by_warps(Executor& exec, Factors factors, const TensorView& filters, ConvProblem);
void convolve_by_warpgroups(Executor& exec, Factors factors, const TensorView& filters,
                            ConvProblem);

/// A filter's gradient is summed in parts, each from pairs of one cell.
struct GradientProblem {
  UnitRows features, gradients;
  voxel::PairsView lists;
  int32_t* first_part = nullptr;  ///< [cells + 1]
  float* sums = nullptr;          ///< [parts, in_padded, out_padded]
  int parts = 0;                  ///< At most.
  int in_padded = 0, out_padded = 0;
};

/// Shares out the pairs, has a kernel sum the parts, and adds them up in `out`.
class GradientParts {
 public:
  /// A worker sums one tile of one part, and the device runs `workers` of them at once.
  GradientParts(Executor& exec, GradientProblem& problem, const TensorView& out, int64_t rows,
                int in_tile, int out_tile, int workers);

  [[nodiscard]] int64_t num_workers() const { return num_workers_; }
  void add_up(Executor& exec, const GradientProblem& problem, const TensorView& out) const;

 private:
  Scratch<int32_t> first_part_;
  Scratch<float> sums_;
  int64_t num_workers_;
};

/// `rows` bounds the pairs of a cell. The second only takes 16-bit factors.
void filter_gradient_by_warps(Executor& exec, Factors factors, GradientProblem, int64_t rows,
                              const TensorView& out);
void filter_gradient_by_warpgroups(Executor& exec, Factors factors, GradientProblem, int64_t rows,
                                   const TensorView& out);

}  // namespace nearfield::gpu
