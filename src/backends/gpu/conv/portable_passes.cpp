#include "algorithms/conv/portable_passes.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

ConvPasses portable_conv_table() { return portable_conv_passes<Executor>(); }

}  // namespace nearfield::gpu
