#include "algorithms/conv/portable_passes.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {

ConvPasses portable_conv_table() { return portable_conv_passes<Executor>(); }

}  // namespace nearfield::xpu
