#include "algorithms/tables/search.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

SearchKernels portable_search_kernels() {
  return portable_search_table<Executor>(basic_search_table<Executor>());
}

}  // namespace nearfield::gpu
