#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::xpu {

/// Fastest first.
std::vector<KernelSet> kernel_sets();

}  // namespace nearfield::xpu
