#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::gpu {

/// The kernel sets that a device can run, fastest first.
std::vector<KernelSet> supported_kernel_sets(int device, int architecture);

/// As arguments of kernels. A graph keeps those, where for a copy it would keep the host's address.
void upload_by_value(const Context& ctx, void* device, const void* host, int64_t bytes);

}  // namespace nearfield::gpu
