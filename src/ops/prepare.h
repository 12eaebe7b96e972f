#pragma once

#include <optional>
#include <utility>

#include "nearfield/context.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// The dtype that ops compute in: float64 for float64, float32 for the narrower ones.
inline DType compute_dtype(DType dtype) { return dtype == float64 ? float64 : float32; }

/// `source` in row-major order and in `dtype`. Borrows the memory if it is both already.
NF_API Tensor prepare(const Context& ctx, const TensorView& source, DType dtype);

inline std::optional<Tensor> prepare(const Context& ctx, const std::optional<TensorView>& source,
                                     DType dtype) {
  if (!source) return {};
  return prepare(ctx, *source, dtype);
}

/// The same elements in another shape, and in the same memory if they are in row-major order.
inline Tensor reshaped(const Context& ctx, const Tensor& source, Shape shape) {
  const Tensor packed = source.is_contiguous() ? source : prepare(ctx, source, source.dtype());
  return {{packed.data(), std::move(shape), {}, packed.dtype(), packed.device()}, packed.owner()};
}

}  // namespace nearfield
