#include "algorithms/conv/portable_passes.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {

ConvPasses portable_conv_table() { return portable_conv_passes<Executor>(); }

}  // namespace nearfield::gpu
