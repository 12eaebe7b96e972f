#pragma once

#include <cstdint>

#include "backends/cpu/executor.h"
#include "backends/cpu/simd/simd.h"

namespace nearfield::cpu::NF_ISA {

NF_BEGIN_ISA
/// Whatever is inlined here takes on the instruction set.
template <class Body>
__attribute__((flatten)) void run_items(const Body& body, int64_t begin, int64_t end) {
  const Body local = body;  // which the compiler knows that no store can change
  for (int64_t i = begin; i < end; ++i) local(i);
}
NF_END_ISA

/// Runs portable kernels with the instruction set of the file that includes it.
struct VectorExecutor : Executor {
  using Executor::Executor;

  template <class Body>
  void for_each(const char* /*name*/, int64_t count, const Body& body, int64_t cost = 1) const {
    for_blocks(count, items_per_task(cost),
               [&](int64_t begin, int64_t end, int) { run_items(body, begin, end); });
  }
};

}  // namespace nearfield::cpu::NF_ISA
