#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>
#include <memory>

#include "nearfield/context.h"

namespace nearfield::gpu {

/// Device or host USM that may be let go while commands on the context's stream still use it.
/// Null if there is not enough.
std::shared_ptr<void> allocate_usm(const Context& ctx, int64_t bytes, sycl::usm::alloc kind);

/// Host USM. Throws MemoryError if there is not enough.
std::shared_ptr<void> allocate_on_host(const Context& ctx, int64_t bytes);

}  // namespace nearfield::gpu
