#include "backends/cpu/features/entry.h"
#include "backends/cpu/features/kernels.h"

namespace nearfield::cpu::baseline {

void features_entry(const Context& ctx, const FeatureArgs& args) { geometric_features(ctx, args); }

}  // namespace nearfield::cpu::baseline
