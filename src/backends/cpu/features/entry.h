#pragma once

#include "backends/cpu/simd/simd.h"
#include "core/op_table.h"

namespace nearfield::cpu::NF_ISA {

/// Compiled apart from the other tuned kernels, whose translation units are the slowest already.
void add_feature_kernels(SearchKernels& ops);

}  // namespace nearfield::cpu::NF_ISA
