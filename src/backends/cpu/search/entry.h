#pragma once

#include "backends/cpu/simd/simd.h"
#include "core/kernels/search.h"

namespace nearfield::cpu::NF_ISA {

/// Replaces the portable ones. They are compiled apart from the other tuned kernels.
void add_search_kernels(SearchKernels& ops);

}  // namespace nearfield::cpu::NF_ISA
