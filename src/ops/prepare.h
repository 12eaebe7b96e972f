#pragma once

#include <optional>

#include "nearfield/context.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// The dtype that ops compute in: float64 for float64, float32 for the narrower ones.
inline DType compute_dtype(DType dtype) { return dtype == float64 ? float64 : float32; }

/// `source` in row-major order and in `dtype`. Borrows the memory if it is both already.
Tensor prepare(const Context& ctx, const TensorView& source, DType dtype);

inline std::optional<Tensor> prepare(const Context& ctx, const std::optional<TensorView>& source,
                                     DType dtype) {
  if (!source) return {};
  return prepare(ctx, *source, dtype);
}

}  // namespace nearfield
