#include "algorithms/conv/portable_passes.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

ConvPasses portable_conv_kernels() { return portable_conv_passes<Executor>(); }

}  // namespace nearfield::cpu
