#pragma once

// Tensors to and from the handles of PyTorch's stable C interface.

#include "nearfield/context.h"
#include "nearfield/tensor.h"

namespace nearfield::torch {

/// Takes the handle over.
Tensor from_handle(void* handle);

/// On PyTorch's current stream, and with its allocator.
Context context_on(Device device);

/// A new handle to a row-major tensor. It shares memory with `result` if that is all of an
/// allocation of the context, and is not one that has been given out before.
void* to_handle(const Context& ctx, const Tensor& result);

}  // namespace nearfield::torch
