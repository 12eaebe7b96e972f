#include "backends/cpu/tuned_kernels.h"

namespace nearfield::cpu {

OpTable baseline_kernels() { return baseline::tuned_kernels(); }

}  // namespace nearfield::cpu
