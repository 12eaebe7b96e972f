#pragma once

#include "backends/cpu/simd/simd.h"
#include "core/feature_args.h"

namespace nearfield::cpu::NF_ISA {

/// Compiled apart from the other tuned kernels, whose translation units are the slowest already.
void features_entry(const Context& ctx, const FeatureArgs& args);

}  // namespace nearfield::cpu::NF_ISA
