#pragma once

// What the kernels of the sparse convolution are given. They take their matrix products from a
// class `Products` of the back end, which convolve.h and filter_gradient.h describe.

#include <cstdint>
#include <type_traits>

#include "algorithms/voxel_conv/operands.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// What is multiplied. The last two are both stored as float32.
enum class Factors : uint8_t { float16, bfloat16, tf32, float32 };

constexpr int bytes_of(Factors factors) { return factors < Factors::tf32 ? 2 : 4; }

template <Factors kFactors>
using ElementOf =
    std::conditional_t<kFactors == Factors::float16, Half,
                       std::conditional_t<kFactors == Factors::bfloat16, BrainHalf, float>>;

/// For a dtype other than float64.
inline Factors factors_of(DType dtype, bool allow_tf32) {
  if (dtype == float16) return Factors::float16;
  if (dtype == bfloat16) return Factors::bfloat16;
  return allow_tf32 ? Factors::tf32 : Factors::float32;
}

/// Calls `work.template operator()<kFactors>()`.
template <class Work>
void with_factors(Factors factors, Work work) {
  if (factors == Factors::float16) return work.template operator()<Factors::float16>();
  if (factors == Factors::bfloat16) return work.template operator()<Factors::bfloat16>();
  if (factors == Factors::tf32) return work.template operator()<Factors::tf32>();
  work.template operator()<Factors::float32>();
}

/// Rows are read in units of this many bytes.
inline constexpr int kUnitBytes = 16;

/// Features or gradients whose rows are whole, aligned units. Any padding is zero.
struct UnitRows {
  const char* data;
  int row_bytes;

  /// Row -1 gives an address that must not be read.
  NF_DEVICE const char* at(int32_t row, int byte) const {
    return row_address(data + byte, row, row_bytes);
  }
};

/// The rows of `tensor`, or of a padded copy of it in `memory`.
UnitRows unit_rows(Executor& exec, const TensorView& tensor, Scratch<uint16_t>& memory);

/// A lane's sums in a row are 8 consecutive channels out of each group of this many columns.
inline constexpr int kColumnGroup = 32;

/// A filter as [cells, chunks, columns * chunk_bytes], with zeros beyond its channels.
struct PackedFilter {
  const char* data;
  int chunks, columns;
};

struct ConvProblem {
  UnitRows features;
  PackedFilter filter;
  voxel::TableView table;
  voxel::Epilogue<float> epilogue;
  const void* residual;
  void* out;
  int out_channels;
  bool whole_units;  ///< Whether `out` and `residual` can be accessed 8 channels at a time.

  /// Without the filter. `padded` may get a copy of the features.
  static ConvProblem of(Executor& exec, const VoxelConvArgs& args, const TensorView& out,
                        Scratch<uint16_t>& padded);
};

/// A filter's gradient is summed in parts, each from pairs of one cell.
struct GradientProblem {
  UnitRows features, gradients;
  voxel::PairsView lists;
  int32_t* first_part = nullptr;  ///< [cells + 1]
  float* sums = nullptr;          ///< [parts, in_padded, out_padded]
  int parts = 0;                  ///< At most.
  int in_padded = 0, out_padded = 0;
  int pass = 0, passes = 1;  ///< Each launch adds its share of the pairs to the parts.
  int64_t rows = 0;          ///< The most pairs of a cell.

  /// `padded` may get copies of the features and gradients.
  static GradientProblem of(Executor& exec, const VoxelFilterGradientArgs& args,
                            const TensorView& out, Scratch<uint16_t> (&padded)[2]);
};

/// Shares out the pairs, has a kernel sum the parts, and adds them up in `out`.
class GradientParts {
 public:
  /// A worker sums one tile of one part, and the device runs `workers` of them at once.
  GradientParts(Executor& exec, GradientProblem& problem, const TensorView& out, int in_tile,
                int out_tile, int workers);

  [[nodiscard]] int64_t num_workers() const { return num_workers_; }
  void add_up(Executor& exec, const GradientProblem& problem, const TensorView& out) const;

 private:
  Scratch<int32_t> first_part_;
  Scratch<float> sums_;
  int64_t num_workers_;
};

}  // namespace nearfield::gpu
