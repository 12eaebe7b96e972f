#include "algorithms/tables/search.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

const SearchKernels& portable_search_kernels() {
  static const SearchKernels kernels = portable_search_table<Executor>();
  return kernels;
}

}  // namespace nearfield::cpu
