#include "backends/cpu/search/entry.h"
#include "backends/cpu/search/kernels.h"

namespace nearfield::cpu::baseline {

void add_search_kernels(SearchKernels& ops) { add_searches(ops); }

}  // namespace nearfield::cpu::baseline
