#pragma once

// What the indexing ops need to know about the memory of their arguments.

#include <cstdint>

#include "core/checker.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Another view of the same memory, `offset` elements further on. It stays read-only if it was.
TensorView restride(const TensorView& tensor, int64_t offset, Shape shape, Strides strides);

/// With length 1 for each axis that only repeats, so that a copy does not spell out the repeats.
TensorView without_repeats(const TensorView& tensor);

/// Requires the context's device or the CPU.
void check_reachable(const Checker& check, const char* name, const TensorView& tensor);

/// Requires writable memory in which no two elements can coincide.
void check_writable(const Checker& check, const char* name, const TensorView& tensor);

}  // namespace nearfield
