#include "algorithms/tables/search.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

SearchKernels basic_search_kernels() { return basic_search_table<Executor>(); }

}  // namespace nearfield::cpu
