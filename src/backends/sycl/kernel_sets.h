#pragma once

#include <vector>

#include "backends/sycl/devices.h"
#include "core/backend.h"

namespace nearfield::gpu {

/// The kernel sets that a device can run, fastest first.
std::vector<KernelSet> supported_kernel_sets(const DeviceLimits& limits);

// These put their entries into a table. With `joint`, they use the matrix units where they may.
void add_continuous_conv(OpTable& ops, bool joint);
void add_conv_gradients(OpTable& ops, bool joint);
void add_sparse_conv(OpTable& ops, bool joint);

}  // namespace nearfield::gpu
