#pragma once

#include <xla/ffi/api/c_api.h>

#include "nearfield/context.h"

namespace nearfield::xla {

/// The device and stream that XLA runs the call on, with scratch memory from its allocator. Valid
/// until the handler returns.
Context cuda_context(const XLA_FFI_CallFrame& frame);

}  // namespace nearfield::xla
