#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::cpu {

/// The kernel sets that this processor can run, fastest first.
std::vector<KernelSet> supported_kernel_sets();

}  // namespace nearfield::cpu
