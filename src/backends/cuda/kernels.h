#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::gpu {

/// The kernel sets that a device can run, fastest first.
std::vector<KernelSet> supported_kernel_sets(int device);

}  // namespace nearfield::gpu
