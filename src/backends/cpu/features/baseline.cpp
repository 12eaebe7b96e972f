#include "backends/cpu/features/entry.h"
#include "backends/cpu/features/kernels.h"

namespace nearfield::cpu::baseline {

void add_feature_kernels(SearchKernels& ops) { add_features(ops); }

}  // namespace nearfield::cpu::baseline
