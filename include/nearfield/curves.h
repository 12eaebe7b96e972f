#pragma once

// Space-filling curves through the cells of a square or a cube. Neither op waits for a GPU.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

enum class Curve : uint8_t {
  hilbert,  ///< J. Skilling's (2004). Each cell shares a face with the next.
  morton,   ///< The bits of the axes in turn, the first axis highest.
};

struct CurveOptions {
  Curve curve = Curve::hilbert;
  int64_t bits = 16;  ///< The cube is 2^bits cells wide, from 0. At most 31 in 2-D and 21 in 3-D.
  /// Says that the first column is a batch index below it. That goes above the bits of the curve.
  std::optional<int64_t> batch_size{};
  DType index_dtype = int64;  ///< Of the result. Codes have to fit below its sign bit.
};

/// [N]: the place on the curve of each of the int32 or int64 `coordinates`, [N, 2 or 3], with one
/// more column in a batch. Those outside the cube or the batch give -1.
NF_API Tensor curve_codes(const Context& ctx, const TensorView& coordinates,
                          const CurveOptions& options = {});

/// [N]: the rows by rising code, and the lowest first among equals. Those outside come last.
NF_API Tensor curve_order(const Context& ctx, const TensorView& coordinates,
                          const CurveOptions& options = {});

}  // namespace nearfield
