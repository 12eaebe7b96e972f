#include "algorithms/tables/search.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

SearchKernels portable_search_kernels() {
  return portable_search_table<Executor>(basic_search_kernels());
}

}  // namespace nearfield::cpu
