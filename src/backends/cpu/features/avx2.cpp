#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "backends/cpu/features/entry.h"
#include "backends/cpu/features/kernels.h"

namespace nearfield::cpu::avx2 {

void features_entry(const Context& ctx, const FeatureArgs& args) { geometric_features(ctx, args); }

}  // namespace nearfield::cpu::avx2

#endif
