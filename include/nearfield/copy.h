#pragma once

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// A row-major copy of `source`, which is on the context's device or on the CPU, on the context's
/// device. A source on the CPU may be changed as soon as the call returns.
NF_API Tensor copy(const Context& ctx, const TensorView& source);

/// A row-major copy on the CPU of `source`, which is on the context's device. Waits for it.
NF_API Tensor copy_to_cpu(const Context& ctx, const TensorView& source);

/// Copies to `out`, which is row-major, has the shape and dtype of `source` and shares no memory
/// with it. One of the two may be on the CPU instead of the context's device; waits if `out` is.
NF_API void copy_into(const Context& ctx, const TensorView& source, const TensorView& out);

}  // namespace nearfield
